#include <nanobind/stl/map.h>

#include <algorithm>

#include "core/system/secrets.h"
#include "python/bindings.h"

namespace headrace::python {
namespace {

using Array = nb::ndarray<nb::array_api>;

std::vector<std::int64_t> extents_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using enum nb::dlpack::dtype_code;
  auto code = is_signed(dtype) ? Int : UInt;
  if (is_float(dtype)) code = Float;
  if (dtype == DType::bfloat16) code = Bfloat;
  if (dtype == DType::boolean) code = Bool;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

// Shares the tensor's memory, and keeps it.
nb::object exported(const Tensor& tensor, int gpu_index = 0) {
  const nb::capsule owner(new Buffer(tensor.buffer()),
                          [](void* buffer) noexcept { delete static_cast<Buffer*>(buffer); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const bool on_gpu = tensor.device() == Device::gpu;
  return Array(tensor.buffer().get(), shape.size(), shape.data(), owner, nullptr,
               dlpack_dtype(tensor.dtype()),
               on_gpu ? nb::device::cuda::value : nb::device::cpu::value, on_gpu ? gpu_index : 0)
      .cast();
}

// NumPy has no bfloat16, so Python gets its bits as int16.
nb::object exported_to_numpy(const Tensor& tensor) {
  if (tensor.dtype() != DType::bfloat16) return exported(tensor);
  return exported({DType::int16, tensor.shape(), tensor.buffer()});
}

Tensor tensor_from(const Elements& elements) {
  const Tensor view = view_of(elements);
  Tensor tensor = Tensor::zeros(view.dtype(), view.shape());
  std::ranges::copy(view.bytes(), tensor.mutable_bytes().begin());
  return tensor;
}

std::vector<std::string> names_of(const HeldBatch& held) {
  std::vector<std::string> names;
  names.reserve(held.batch.size());
  for (const Sample& sample : held.batch.samples)
    names.push_back(sample.origin ? without_secrets(*sample.origin) : "");
  return names;
}

std::map<std::size_t, PythonFault> faults_of(const HeldBatch& held) {
  std::map<std::size_t, PythonFault> faults;
  for (std::size_t index = 0; index < held.batch.size(); ++index) {
    if (const auto& gap = held.batch.samples[index].gap)
      faults[index] = {gap->owner(), gap->message};
  }
  return faults;
}

// On a GPU, it is ready for work on `stream`.
nb::object export_stacked(const HeldBatch& held, std::uintptr_t stream) {
  Tensor stacked;
  {
    const WithoutGil unlocked;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): DLPack gives a stream as a number.
    stacked = (held.stream ? held.stream->on(reinterpret_cast<void*>(stream)).acquire(held.batch)
                           : held.batch)
                  .stacked();
  }
  return exported(stacked, held.gpu_index);
}

HeldBatch sample_of(const HeldBatch& held, std::size_t index) {
  return {{held.batch.spec, {held.batch.samples.at(index)}, held.batch.ready},
          held.stream,
          held.gpu_index};
}

}  // namespace

Tensor view_of(const Elements& elements) {
  const auto& [dtype, shape, bytes] = elements;
  if (std::ssize(shape) > limits::kRank)
    throw GraphError("an array has more than the limit of " + std::to_string(limits::kRank) +
                     " axes");
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): nothing writes to a view.
  auto* start = const_cast<std::byte*>(reinterpret_cast<const std::byte*>(bytes.data()));
  Tensor tensor(dtype_named(dtype), Shape(shape), Buffer(Buffer(), start));
  if (std::cmp_not_equal(tensor.size_bytes(), bytes.size()))
    throw Error("the elements do not fill the shape");
  return tensor;
}

void bind_batches(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::new_(&tensor_from))
      .def_prop_ro("dtype", [](const Tensor& tensor) { return name_of(tensor.dtype()); })
      .def("export", &exported_to_numpy);
  nb::class_<HeldBatch>(module, "Batch")
      .def_prop_ro("size", [](const HeldBatch& held) { return held.batch.size(); })
      .def_prop_ro("dtype", [](const HeldBatch& held) { return name_of(held.batch.spec.dtype); })
      .def_prop_ro("layout", [](const HeldBatch& held) { return held.batch.spec.layout; })
      .def_prop_ro("meaning",
                   [](const HeldBatch& held) { return name_of(held.batch.spec.meaning); })
      .def_prop_ro("is_per_object",
                   [](const HeldBatch& held) { return is_per_object(held.batch.spec.meaning); })
      .def_prop_ro("declared_shape",
                   [](const HeldBatch& held) { return extents_of(held.batch.spec.shape); })
      .def_prop_ro("gpu_index",
                   [](const HeldBatch& held) {
                     return held.stream ? std::optional(held.gpu_index) : std::nullopt;
                   })
      .def_prop_ro("is_ragged",
                   [](const HeldBatch& held) {
                     return std::ranges::any_of(held.batch.samples, [&](const Sample& sample) {
                       return sample.gap || sample.tensor.shape() != held.batch[0].shape();
                     });
                   })
      .def("shape",
           [](const HeldBatch& held, std::size_t index) {
             return extents_of(held.batch.samples.at(index).tensor.shape());
           })
      .def("failure",
           [](const HeldBatch& held, std::size_t index) {
             const auto& gap = held.batch.samples.at(index).gap;
             return gap ? std::optional(gap->message) : std::nullopt;
           })
      .def_prop_ro("names", &names_of)
      .def_prop_ro("faults", &faults_of)
      .def("sample", &sample_of)
      .def("stacked",
           [](const HeldBatch& held) {
             if (held.batch.lies_side_by_side() && held.batch.size() > 0)
               return held.batch.stacked();
             const WithoutGil unlocked;
             return held.batch.stacked();
           })
      .def("export", &export_stacked)
      .def(
          "to_host",
          [](const HeldBatch& held) {
            return HeldBatch{held.stream ? held.stream->download(held.batch) : held.batch};
          },
          nb::call_guard<WithoutGil>());
}

}  // namespace headrace::python
