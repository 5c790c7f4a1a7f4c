#include <nanobind/stl/chrono.h>
#include <nanobind/stl/shared_ptr.h>
#include <unistd.h>

#include "python/bindings.h"

namespace headrace::python {
namespace {

// Destroying a pipeline waits for its callbacks, which need the GIL. The garbage collector may
// even ask for it from within one of them.
void destroy(Pipeline* pipeline, pid_t owner) {
  if (getpid() != owner) return;  // Its threads do not exist here.
  if (is_in_callback()) return run_on_own_thread([pipeline] { delete pipeline; });
  const WithoutGil unlocked;
  delete pipeline;
}

struct StepView {
  StepResult step;
  std::vector<std::pair<std::string, HeldBatch>> outputs{};
};

std::vector<bool> valid_mask(const StepResult& step) {
  std::vector<bool> mask(step.valid_count, true);
  mask.resize(step.size(), false);
  for (const std::size_t index : step.replacements) mask.at(index) = false;
  return mask;
}

// The GIL guards its members.
class Run {
 public:
  Run(RunOptions options, const std::function<Pipeline(RunOptions, const Registry&)>& open)
      : gpu_index_(options.gpu_index), last_batch_(options.last_batch) {
    options.epochs.reset();
    if (!options.while_waiting) options.while_waiting = check_for_interruption;
    const Registry& operators = registry();
    const WithoutGil unlocked;
    pipeline_ = {new Pipeline(open(std::move(options), operators)),
                 [owner = owner_](Pipeline* pipeline) { destroy(pipeline, owner); }};
    checkpoint_ = pipeline_->checkpoint();
  }

  std::optional<StepView> next(std::int64_t epoch) {
    const std::shared_ptr<Pipeline> pipeline = checked();  // Another thread may close it.
    if (is_waiting_) throw Error("only one thread at a time may take steps from a pipeline");
    std::optional<StepResult> step;
    {
      is_waiting_ = true;
      const std::unique_ptr<bool, void (*)(bool*)> reset(&is_waiting_,
                                                         [](bool* flag) { *flag = false; });
      const WithoutGil unlocked;
      step = pipeline->next_until(epoch);
    }
    checked();
    checkpoint_ = pipeline->checkpoint();
    const std::vector<PassedOver>& all = pipeline->passed_over();
    for (std::size_t index = passed_over_.size(); index < all.size(); ++index)
      passed_over_.emplace_back(all[index].sample_id, all[index].message);
    if (!step) return std::nullopt;
    StepView view{*std::move(step)};
    for (auto& [name, batch] : std::exchange(view.step.outputs, {})) {
      HeldBatch& held =
          view.outputs.emplace_back(name, HeldBatch{std::move(batch), {}, gpu_index_}).second;
      if (held.batch.spec.device == Device::gpu) held.stream = pipeline->consumer_stream(nullptr);
    }
    return view;
  }

  // False if this run cannot, since another thread waits in it or it was started before a fork.
  bool seek(std::int64_t epoch, const std::optional<Checkpoint>& within) {
    if (is_waiting_ || getpid() != owner_) return false;
    Pipeline& pipeline = *checked();
    if (within) {
      pipeline.seek(*within);
    } else if (checkpoint_.position != Position{epoch, 0}) {  // Or what is computed ahead serves.
      pipeline.seek(epoch);
    }
    checkpoint_ = pipeline.checkpoint();
    return true;
  }

  // For a job of that many ranks, which need not be this run's.
  std::optional<std::int64_t> steps_per_epoch(std::int64_t world) const {
    const Pipeline& pipeline = *checked();
    if (!pipeline.steps_per_epoch()) return std::nullopt;
    return Sampler({.dataset_size = pipeline.dataset()->size,
                    .batch_size = pipeline.plan().batch_size,
                    .share = {0, world},
                    .last_batch = last_batch_})
        .steps_per_epoch();
  }

  void close() {
    if (pipeline_ && getpid() == owner_) pipeline_->cancel();
    std::exchange(pipeline_, nullptr).reset();
  }

  const std::shared_ptr<Pipeline>& checked() const {
    if (getpid() != owner_) {
      throw Error(
          "this pipeline was started before a fork, and its threads do not exist in this process; "
          "make one here");
    }
    if (!pipeline_) throw Error("the pipeline was closed");
    return pipeline_;
  }

  // These are copies, so that a signal handler can read them during a wait.
  const Checkpoint& checkpoint() const { return checkpoint_; }
  const std::vector<std::pair<std::int64_t, std::string>>& passed_over() const {
    return passed_over_;
  }

 private:
  pid_t owner_ = getpid();
  int gpu_index_;
  LastBatch last_batch_;
  std::shared_ptr<Pipeline> pipeline_;
  bool is_waiting_ = false;
  Checkpoint checkpoint_;
  std::vector<std::pair<std::int64_t, std::string>> passed_over_;
};

// `define` must not raise: it returns whether it succeeded.
DefineStep define_step(nb::callable define) {
  return [shared = share(std::move(define))](DebugGraph& graph) {
    const nb::gil_scoped_acquire acquire;
    const nb::object handle = nb::cast(BuilderHandle{.debug = &graph});
    const bool succeeded = nb::cast<bool>((*shared)(handle));
    nb::cast<BuilderHandle&>(handle).debug = nullptr;
    if (!succeeded) throw Error("the pipeline function failed");
  };
}

void bind_options(nb::module_& module) {
  nb::enum_<LastBatch>(module, "LastBatch")
      .value("partial", LastBatch::partial)
      .value("pad", LastBatch::pad)
      .value("drop", LastBatch::drop);
  nb::enum_<OnError>(module, "OnError")
      .value("fail", OnError::fail)
      .value("skip", OnError::skip)
      .value("replace", OnError::replace);
  nb::class_<Checkpoint>(module, "Checkpoint")
      .def_static("deserialize",
                  [](const nb::bytes& bytes) {
                    return Checkpoint::deserialize({bytes.c_str(), bytes.size()});
                  })
      .def_prop_ro("epoch", [](const Checkpoint& checkpoint) { return checkpoint.position.epoch; })
      .def("moved_to",
           [](Checkpoint checkpoint, std::int64_t epoch, std::int64_t consumed) {
             checkpoint.position = {epoch, consumed};
             return checkpoint;
           })
      .def("serialize", [](const Checkpoint& checkpoint) {
        const std::string bytes = checkpoint.serialize();
        return nb::bytes(bytes.data(), bytes.size());
      });
  nb::class_<Trace>(module, "Trace").def("to_json", &Trace::to_json);
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init<>())
      .def_rw("last_batch", &RunOptions::last_batch)
      .def_rw("on_error", &RunOptions::on_error)
      .def_rw("max_errors", &RunOptions::max_errors)
      .def_rw("resume_from", &RunOptions::resume_from)
      .def_rw("first_epoch", &RunOptions::first_epoch)
      .def_rw("order_seed", &RunOptions::order_seed)
      .def_rw("waits_for_each_epoch", &RunOptions::waits_for_each_epoch)
      .def_rw("gpu_index", &RunOptions::gpu_index)
      .def_rw("threads", &RunOptions::threads)
      .def_rw("memory_budget_bytes", &RunOptions::memory_budget_bytes)
      .def_rw("optimize", &RunOptions::optimize)
      .def("start_trace",
           [](RunOptions& options) { return options.trace = std::make_shared<Trace>(); })
      .def("shard",
           [](RunOptions& options, std::int64_t rank, std::int64_t world) {
             options.shard = {rank, world};
           })
      .def("use_nodes",
           [](RunOptions& options, const std::vector<std::string>& nodes,
              const std::string& key_file, std::chrono::milliseconds wait) {
             options.cluster = {.nodes = nodes, .key_file = key_file, .wait = wait};
           })
      .def(
          "use_cache",
          [](RunOptions& options, const nb::bytes& folder, std::optional<std::int64_t> limit,
             std::optional<std::int64_t> fetched, std::optional<std::int64_t> crop_indexes,
             std::optional<std::int64_t> crop_index_memory) {
            options.cache = {folder.c_str(), limit, fetched, crop_indexes, crop_index_memory};
          },
          nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("share_crop_indexes", [](RunOptions& options) { options.cache.is_for_a_rank = true; })
      .def("audit", [](RunOptions& options, double share) { options.cluster.audit_share = share; })
      .def("call_while_waiting",
           [](RunOptions& options, nb::callable function) {
             options.while_waiting = [shared = share(std::move(function))] {
               check_for_interruption();
               const nb::gil_scoped_acquire acquire;
               (*shared)();
             };
           })
      .def("lend_workers",
           [](RunOptions& options, const std::string& name, const HeldWorkers& workers) {
             options.resources.workers[name] = workers.pool;
           })
      .def("lend", [](RunOptions& options, const std::string& name, nb::callable function) {
        options.resources.functions[name] = sample_function(std::move(function));
      });
}

}  // namespace

void bind_runs(nb::module_& module) {
  bind_options(module);
  nb::class_<StepView>(module, "Step")
      .def_prop_ro("epoch", [](const StepView& view) { return view.step.epoch; })
      .def_prop_ro("sample_ids", [](const StepView& view) { return view.step.sample_ids; })
      .def_prop_ro("valid", [](const StepView& view) { return valid_mask(view.step); })
      .def_prop_ro(
          "outputs", [](const StepView& view) { return view.outputs; }, nb::rv_policy::move);
  nb::class_<Run>(module, "Run")
      .def_static("of_graph",
                  [](const Graph& graph, const RunOptions& options) {
                    return Run(options, [&](RunOptions chosen, const Registry& operators) {
                      return Pipeline(graph, std::move(chosen), operators);
                    });
                  })
      .def_static("of_function",
                  [](nb::callable define, std::int64_t batch_size, std::uint64_t seed,
                     const RunOptions& options) {
                    const DefineStep step = define_step(std::move(define));
                    return Run(options, [&](RunOptions chosen, const Registry& operators) {
                      return Pipeline::debug(step, batch_size, seed, std::move(chosen), operators);
                    });
                  })
      .def("next", &Run::next)
      .def("seek", &Run::seek, nb::arg("epoch"), nb::arg("within").none())
      .def("steps_per_epoch", &Run::steps_per_epoch)
      .def("check_open", [](const Run& run) { run.checked(); })
      .def("close", &Run::close)
      .def("profile",
           [](const Run& run) {
             const Profile profile = run.checked()->profile();
             return std::pair(to_json(profile), to_text(profile));
           })
      .def_prop_ro("dataset_size",
                   [](const Run& run) {
                     const Dataset* dataset = run.checked()->dataset();
                     return dataset != nullptr ? dataset->size : std::nullopt;
                   })
      .def_prop_ro("checkpoint", &Run::checkpoint, nb::rv_policy::copy)
      .def_prop_ro("passed_over", &Run::passed_over)
      .def_prop_ro("class_names", [](const Run& run) {
        const Dataset* dataset = run.checked()->dataset();
        return dataset != nullptr ? dataset->class_names : std::vector<std::string>();
      });
}

}  // namespace headrace::python
