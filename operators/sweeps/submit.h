#pragma once

#include <span>
#include <vector>

#include "kernels/sweeps/sweep.h"
#include "operators/sample_context.h"

namespace headrace {

// Runs it now on the CPU, or after the sample's earlier sweeps on its GPU. `table` is on the host.
void submit(SampleContext& sample, Sweep sweep, std::span<const std::byte> table = {});

// The same, with the sweep's pointers and types taken from tensors.
void submit(SampleContext& sample, Sweep sweep, const Tensor& from, const Tensor& to,
            std::span<const std::byte> table = {});

template <typename T>
std::span<const std::byte> as_table(const std::vector<T>& entries) {
  return std::as_bytes(std::span(entries));
}

// Rounded and saturated.
Tensor numbers_as(DType dtype, std::span<const double> numbers);

// Throws GraphError unless kernels do arithmetic on the first input's type.
void expect_pixel_type(const BoundNode& node);

}  // namespace headrace
