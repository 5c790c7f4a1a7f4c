headrace_library(actors
  SOURCES coordinator.cc digest.cc error_budget.cc gpu_actor.cc job.cc operator_actor.cc
          outbox.cc pending_step.cc pipeline.cc step_result.cc step_window.cc
  PUBLIC headrace::gpu
  PRIVATE caf::core)
add_library(headrace::headrace ALIAS headrace_actors)
