// The engine for a program that chooses its own steps, and feeds them.

#include <nanobind/stl/chrono.h>
#include <nanobind/stl/map.h>
#include <unistd.h>

#include "actors/local/fed_pipeline.h"
#include "python/bindings.h"

namespace headrace::python {
namespace {

// For each feed, the bytes or the tensor of each sample.
using Feeds = std::map<std::string, std::vector<nb::object>>;

std::vector<NamedBatch> batches_of(const Feeds& feeds) {
  std::vector<NamedBatch> batches;
  for (const auto& [name, samples] : feeds) {
    Batch& batch = batches.emplace_back(NamedBatch{name}).batch;
    for (const nb::object& sample : samples) {
      if (!nb::isinstance<nb::bytes>(sample)) {
        batch.samples.push_back({nb::cast<Tensor>(sample)});
        batch.spec.dtype = batch.samples[0].tensor.dtype();
        if (batch.samples.back().tensor.dtype() != batch.spec.dtype)
          throw Error(name + ": its samples differ in type");
        continue;
      }
      const auto bytes = nb::borrow<nb::bytes>(sample);
      const std::span values(static_cast<const std::uint8_t*>(bytes.data()), bytes.size());
      batch.samples.push_back({Tensor::of({std::ssize(values)}, values)});
    }
  }
  return batches;
}

// The GIL guards its members.
class FedRun {
 public:
  FedRun(const Graph& graph, RunOptions options) {
    options.while_waiting = check_for_interruption;
    const Registry& operators = registry();
    const WithoutGil unlocked;
    pipeline_ = {new FedPipeline(graph, std::move(options), operators),
                 [owner = owner_](FedPipeline* pipeline) {
                   if (getpid() != owner) return;  // Its threads do not exist here.
                   const WithoutGil waiting;
                   delete pipeline;
                 }};
  }

  std::optional<std::vector<HeldBatch>> take(std::int64_t ticket,
                                             std::chrono::milliseconds patience) const {
    const std::shared_ptr<FedPipeline> pipeline = checked();  // Another thread may close it.
    // To let go of the GIL is to risk a wait for it, so first see whether that is needed.
    std::optional<std::vector<Batch>> outputs = pipeline->take(ticket, {});
    if (!outputs) {
      const WithoutGil unlocked;
      outputs = pipeline->take(ticket, patience);
    }
    if (!outputs) return std::nullopt;
    std::vector<HeldBatch> held;
    held.reserve(outputs->size());
    for (Batch& batch : *outputs) held.push_back({std::move(batch)});
    return held;
  }

  bool is_open() const { return pipeline_ && getpid() == owner_; }
  void close() { std::exchange(pipeline_, nullptr).reset(); }

  const std::shared_ptr<FedPipeline>& checked() const {
    if (!is_open()) throw Error("this iteration's loader was closed, or began before a fork");
    return pipeline_;
  }

 private:
  pid_t owner_ = getpid();
  std::shared_ptr<FedPipeline> pipeline_;
};

}  // namespace

void bind_fed_runs(nb::module_& module) {
  nb::class_<FedRun>(module, "FedRun")
      .def(nb::init<const Graph&, RunOptions>())
      .def("submit",
           [](const FedRun& run, std::int64_t epoch, std::vector<std::int64_t> sample_ids,
              const Feeds& feeds) {
             return run.checked()->submit(epoch, std::move(sample_ids), batches_of(feeds));
           })
      .def("take", &FedRun::take)
      .def("abandon",
           [](const FedRun& run, std::int64_t ticket) {
             if (run.is_open()) run.checked()->abandon(ticket);
           })
      .def("profile",
           [](const FedRun& run) {
             const Profile profile = run.checked()->profile();
             return std::pair(to_json(profile), to_text(profile));
           })
      .def_prop_ro("is_open", &FedRun::is_open)
      .def("close", &FedRun::close);
}

}  // namespace headrace::python
