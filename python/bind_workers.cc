// Both ends of a pool of worker processes.

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <unistd.h>

#include "operators/workers/worker_link.h"
#include "operators/workers/worker_pool.h"
#include "python/bindings.h"

namespace headrace::python {
namespace {

// Its id, its random key, its inputs, and the fault that stands in their place.
using AskedSample = std::tuple<std::int64_t, std::array<std::uint64_t, 2>, std::vector<Tensor>,
                               std::optional<PythonFault>>;

HeldWorkers make_pool(int size) {
  return {{new WorkerPool(size), [owner = getpid()](WorkerPool* pool) {
             if (getpid() == owner) delete pool;  // After a fork, its threads do not exist.
           }}};
}

std::vector<AskedSample> asked_samples(const WorkerLink& link) {
  std::vector<AskedSample> samples;
  for (const auto& [id, key, placed, fault] : link.request().samples) {
    std::vector<Tensor> inputs;
    inputs.reserve(placed.size());
    for (const Parcel::Placed& tensor : placed) inputs.push_back(link.input(tensor));
    samples.emplace_back(
        id, key, inputs,
        fault ? std::optional(PythonFault{fault->owner, fault->text}) : std::nullopt);
  }
  return samples;
}

std::map<std::int64_t, PythonFault> killers_of(const WorkerLink& link) {
  std::map<std::int64_t, PythonFault> killers;
  for (const auto& [mark, fault] : link.request().killers)
    killers[mark] = {fault.owner, fault.text};
  return killers;
}

void bind_link(nb::module_& module) {
  nb::class_<WorkerLink>(module, "WorkerLink")
      .def(nb::init<int>())
      .def("receive", &WorkerLink::receive, nb::call_guard<nb::gil_scoped_release>())
      .def_prop_ro("callback", [](const WorkerLink& link) { return link.request().callback; })
      .def_prop_ro("epoch", [](const WorkerLink& link) { return link.request().epoch; })
      .def_prop_ro("samples", &asked_samples, nb::rv_policy::move)
      .def_prop_ro("killers", &killers_of)
      .def("mark", &WorkerLink::mark)
      .def("give",
           [](WorkerLink& link, const std::vector<Elements>& arrays) {
             std::vector<Tensor> tensors(arrays.size());
             std::ranges::transform(arrays, tensors.begin(), view_of);
             link.give(tensors);
           })
      .def("refuse",
           [](WorkerLink& link, const PythonFault& fault) {
             link.refuse({fault.first, fault.second});
           })
      .def("append",
           [](const WorkerLink& link, std::int64_t bytes) {
             const std::int64_t offset = link.memory().append(bytes);
             return std::pair(offset,
                              Tensor(DType::uint8, {bytes}, link.memory().at(offset, bytes)));
           })
      .def("rewind", [](const WorkerLink& link) { link.memory().rewind(0); })
      .def(
          "send",
          [](WorkerLink& link, const std::optional<PythonFault>& fault) {
            link.send(fault ? std::optional(Fault{fault->first, fault->second}) : std::nullopt);
          },
          nb::arg().none());
  module.attr("NO_MARK") = kNoMark;
  module.def("end_with_process", &end_with_process);
}

}  // namespace

void bind_workers(nb::module_& module) {
  nb::class_<HeldWorkers>(module, "WorkerPool")
      .def(nb::new_(&make_pool))
      .def("vacancies", [](const HeldWorkers& held) { return held.pool->vacancies(); })
      .def(
          "adopt",
          [](const HeldWorkers& held, int place, pid_t id, int socket,
             std::optional<int> last_exit_code) {
            held.pool->adopt(place, std::make_unique<WorkerProcess>(id, socket, false),
                             last_exit_code);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("dismiss", [](const HeldWorkers& held) { return held.pool->dismiss(); });
  bind_link(module);
}

}  // namespace headrace::python
