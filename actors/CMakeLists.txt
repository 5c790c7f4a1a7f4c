headrace_library(actors
  SOURCES call_record.cc cluster_node.cc coordinator.cc debug_graph.cc debug_run.cc digest.cc
          eager_stage.cc error_budget.cc gpu_actor.cc hosted_jobs.cc job.cc meters.cc node_session.cc
          operator_actor.cc outbox.cc pending_step.cc pipeline.cc runtime.cc served_graph.cc
          step_request.cc step_result.cc step_window.cc supervisor.cc writers.cc
  PUBLIC headrace::gpu headrace::net
  PRIVATE caf::core)
