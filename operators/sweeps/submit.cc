// The compiler vectorizes the kernels' loops, once for each instruction set.

#include "operators/sweeps/submit.h"

#include "core/error.h"

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/sweeps/submit.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace headrace::sweeps::HWY_NAMESPACE {

struct WholeRows {
  template <typename Work>
  [[gnu::noinline, gnu::flatten]] void operator()(const Work& work) const {
    for (std::int64_t row = 0; row < rows; ++row) work(row, 0, columns);
  }

  std::int64_t rows;
  std::int64_t columns;
};

void run(const Sweep& sweep) { sweep.visit(WholeRows{sweep.rows, sweep.columns}); }

}  // namespace headrace::sweeps::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace {
namespace sweeps {

HWY_EXPORT(run);

void dispatch(const Sweep& sweep) { HWY_DYNAMIC_DISPATCH(run)(sweep); }

}  // namespace sweeps

void submit(SampleContext& sample, Sweep sweep, std::span<const std::byte> table) {
  if (sweep.rows == 0 || sweep.columns == 0) return;
  if (Offload* offload = sample.offload()) return offload->sweep(sample.index(), sweep, table);
  sweep.table = table.data();
  sweeps::dispatch(sweep);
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
#endif
