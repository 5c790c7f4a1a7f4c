// The compiler vectorizes the kernels' loops, once for each instruction set.

#include "kernels/sweeps/sweep.h"

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sweeps/sweep.cc"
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

void run_on_cpu(const Sweep& sweep) { sweeps::dispatch(sweep); }

}  // namespace headrace
#endif
