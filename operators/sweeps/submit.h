#pragma once

#include <span>
#include <vector>

#include "kernels/sweeps/sweep.h"
#include "operators/sample_context.h"

namespace headrace {

// On the CPU, this runs the sweep at once. On a GPU, it records the sweep, to run after the
// sample's earlier ones. `table` is on the host, and need not outlive the call.
void submit(SampleContext& sample, Sweep sweep, std::span<const std::byte> table = {});

// The same, with the sweep's pointers and types taken from tensors.
void submit(SampleContext& sample, Sweep sweep, const Tensor& from, const Tensor& to,
            std::span<const std::byte> table = {});

template <typename T>
std::span<const std::byte> as_table(const std::vector<T>& entries) {
  return std::as_bytes(std::span(entries));
}

// Returns the numbers as a CPU tensor of `dtype`, rounded and saturated.
Tensor numbers_as(DType dtype, std::span<const double> numbers);

// Throws GraphError unless the first input is uint8, uint16 or float32. Sweeps do arithmetic on no
// other types.
void expect_pixel_type(const BoundNode& node);

}  // namespace headrace
