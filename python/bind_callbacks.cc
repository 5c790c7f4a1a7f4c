#include "operators/workers/parcel.h"
#include "python/bindings.h"

namespace headrace::python {
namespace {

thread_local int callback_depth = 0;

}  // namespace

std::shared_ptr<nb::callable> share(nb::callable function) {
  return {new nb::callable(std::move(function)), [](nb::callable* held) {
            const nb::gil_scoped_acquire acquire;
            delete held;
          }};
}

bool is_in_callback() { return callback_depth > 0; }

SampleFunction sample_function(nb::callable function) {
  return [shared = share(std::move(function))](SampleKey key, const std::vector<Tensor>& inputs,
                                               RandomStream random) {
    const bool is_new_to_python = PyGILState_GetThisThreadState() == nullptr;
    const nb::gil_scoped_acquire acquire;
    if (is_new_to_python) keep_thread_state();
    std::optional<std::vector<Tensor>> tensors;
    std::optional<PythonFault> fault;
    ++callback_depth;
    try {
      const nb::object result =
          (*shared)(key.epoch, key.sample_id, inputs, std::vector{random.bits(), random.bits()});
      if (!nb::try_cast(result, tensors)) fault = nb::cast<PythonFault>(result);
    } catch (const nb::python_error& error) {
      fault = {error.matches(PyExc_MemoryError) ? FaultOwner::machine : FaultOwner::job,
               error.what()};
    } catch (const std::exception& error) {
      fault = {owner_of(error), error.what()};
    }
    --callback_depth;
    if (fault) Fault{fault->first, fault->second}.raise();
    return tensors;
  };
}

void bind_callbacks(nb::module_& module) {
  nb::enum_<FaultOwner>(module, "FaultOwner")
      .value("sample", FaultOwner::sample)
      .value("machine", FaultOwner::machine)
      .value("job", FaultOwner::job);
  module.def("is_machine_errno", &is_machine_errno);
}

}  // namespace headrace::python
