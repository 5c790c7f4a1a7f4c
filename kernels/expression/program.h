#pragma once

#include <memory>
#include <vector>

#include "core/buffer_pool.h"
#include "core/tensor.h"
#include "kernels/expression/instruction.h"

namespace headrace {

// A formula for a register machine. The last instruction of `body` gives the result.
struct Program {
  std::vector<Instruction> prologue{};  // The same for all elements of a sample, so it runs once.
  std::vector<Instruction> body{};
  int register_count = 0;
};

// One sample's work. The inputs stay alive until it is done.
struct Evaluation {
  std::shared_ptr<const Program> program{};
  std::vector<StridedView> inputs{};
  Tensor output{};
};

inline constexpr const char* kZeroDivisor = "integer division by zero";

// On the CPU, a short run of elements at a time, so that no term leaves the cache. Throws
// SampleError.
void evaluate(const Evaluation& evaluation, BufferPool& scratch);

}  // namespace headrace
