#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>

#include "actors/pipeline.h"
#include "python/gil.h"
#include "python/text_caster.h"

// The private module `headrace._core`. What users see is the Python around it.
namespace headrace::python {

namespace nb = nanobind;

// With the plugins loaded so far. Call it with the GIL; the result lasts for ever.
const Registry& registry();

void bind_batches(nb::module_& module);
void bind_callbacks(nb::module_& module);
void bind_fed_runs(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_runs(nb::module_& module);
void bind_workers(nb::module_& module);

// An error's owner and its text.
using PythonFault = std::pair<FaultOwner, std::string>;

// An array as Python hands it over: the name of its dtype, its shape, and its bytes.
using Elements =
    std::tuple<std::string, std::vector<std::int64_t>,
               nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>>;
// The result does not keep the bytes alive.
Tensor view_of(const Elements& elements);

struct HeldBatch {
  Batch batch{};
  std::optional<gpu::ConsumerStream> stream{};  // Set if it is on a GPU.
  int gpu_index = 0;
};

struct HeldWorkers {
  std::shared_ptr<WorkerPool> pool;
};

// In debug mode it refers to the builder of one step, and is emptied after that step.
struct BuilderHandle {
  std::shared_ptr<GraphBuilder> owned{};
  DebugGraph* debug = nullptr;

  GraphBuilder& graph() const;
  DebugGraph& debug_graph() const;
};

// Any thread may call and drop the result. `function` must not raise: it returns a list of tensors,
// None, or the owner of an error and its text.
SampleFunction sample_function(nb::callable function);
// Whether this thread is within such a function.
bool is_in_callback();

// Any thread may drop it.
std::shared_ptr<nb::callable> share(nb::callable function);

}  // namespace headrace::python
