#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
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
void bind_graphs(nb::module_& module);
void bind_runs(nb::module_& module);

struct HeldBatch {
  Batch batch{};
  std::optional<gpu::ConsumerStream> stream{};  // Set if it is on a GPU.
  int gpu_index = 0;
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
