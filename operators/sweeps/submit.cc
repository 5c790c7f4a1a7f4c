#include "operators/sweeps/submit.h"

#include "core/error.h"
#include "operators/gpu_recorder.h"

namespace headrace {

void submit(SampleContext& sample, Sweep sweep, std::span<const std::byte> table) {
  if (sweep.rows == 0 || sweep.columns == 0) return;
  if (GpuRecorder* recorder = sample.recorder())
    return recorder->sweep(sample.index(), sweep, table);
  sweep.table = table.data();
  run_on_cpu(sweep);
}

void submit(SampleContext& sample, Sweep sweep, const Tensor& from, const Tensor& to,
            std::span<const std::byte> table) {
  sweep.from = from.buffer().get();
  sweep.to = to.buffer().get();
  sweep.from_dtype = from.dtype();
  sweep.to_dtype = to.dtype();
  submit(sample, sweep, table);
}

Tensor numbers_as(DType dtype, std::span<const double> numbers) {
  Tensor tensor = Tensor::zeros(dtype, {std::ssize(numbers)});
  visit_dtype(dtype, [&]<typename T>(T) {
    std::ranges::transform(numbers, tensor.mutable_values<T>().begin(), saturate_cast<T, double>);
  });
  return tensor;
}

void expect_pixel_type(const BoundNode& node) {
  const DType dtype = node.inputs[0].dtype;
  if (dtype == DType::uint8 || dtype == DType::uint16 || dtype == DType::float32) return;
  throw GraphError("needs uint8, uint16 or float32, but its input is " + to_string(node.inputs[0]) +
                   "; cast it first");
}

}  // namespace headrace
