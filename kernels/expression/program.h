#pragma once

#include <memory>
#include <vector>

#include "core/buffer_pool.h"
#include "core/tensor.h"
#include "kernels/expression/instruction.h"

namespace headrace {

// A compiled formula. The last instruction of `body` gives the result.
struct Program {
  // Computes the terms that are the same for all elements of a sample, so it runs only once.
  std::vector<Instruction> prologue{};
  std::vector<Instruction> body{};
  int register_count = 0;
};

// One sample's work. The caller must keep the memory of the inputs alive until the work is done.
struct Evaluation {
  std::shared_ptr<const Program> program{};
  std::vector<StridedView> inputs{};
  Tensor output{};
};

inline constexpr const char* kZeroDivisor = "integer division by zero";

// Runs the program on the CPU. It takes a short run of elements at a time, so that intermediate
// results stay in the cache. Throws SampleError if an integer is divided by zero.
void evaluate(const Evaluation& evaluation, BufferPool& scratch);

}  // namespace headrace
