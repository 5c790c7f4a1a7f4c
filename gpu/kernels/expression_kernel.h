#pragma once

#include <bit>

#include "gpu/kernels/kernels.h"
#include "kernels/expression/arithmetic.h"

// The GPU's register machine for expressions. Each thread interprets the program for one element at
// a time. All threads of a warp are at the same instruction, so interpreting causes no divergence.
// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not device code.
namespace headrace::gpu::kernels {

class ElementMachine {
 public:
  HEADRACE_KERNEL void run(const ExpressionTask& task, std::int64_t element) {
    for (int index = 0; index < task.instruction_count; ++index) {
      instruction_ = task.instructions[index];
      if (instruction_.operation == Operation::literal) {
        registers_[instruction_.to] = instruction_.bits;
      } else if (instruction_.operation == Operation::input) {
        const std::byte* place = task.inputs[instruction_.bits].at(element);
        visit_dtype(instruction_.dtype,
                    [&]<typename T>(T) { set(static_cast<Lane<T>>(load<T>(place))); });
      } else {
        if (instruction_.can_fail() && registers_[instruction_.from[1]] == 0) *task.failed = 1;
        arithmetic::execute(instruction_, *this);
      }
    }
    visit_dtype(instruction_.dtype, [&]<typename T>(T) {
      std::byte* place = task.output + element * sizeof(T);
      const auto value = get<Lane<T>>(instruction_.to);
      if constexpr (std::is_same_v<T, Half>) {
        // The CPU's NaN. The device would choose other bits.
        constexpr std::uint16_t kNan = 0x7e00;
        std::isnan(value) ? store<std::uint16_t>(place, kNan) : store<T>(place, value);
      } else {
        store<T>(place, arithmetic::canonical(value));
      }
    });
  }

  template <typename T, typename Function>
  constexpr void apply(Function function) {
    const auto& from = instruction_.from;
    if constexpr (std::is_invocable_v<Function, T>) {
      set(function(get<T>(from[0])));
    } else if constexpr (std::is_invocable_v<Function, T, T>) {
      set(function(get<T>(from[0]), get<T>(from[1])));
    } else {
      set(function(get<T>(from[0]), get<T>(from[1]), get<T>(from[2])));
    }
  }

  static HEADRACE_ANYWHERE float to_half(double value) { return from_float16(to_float16(value)); }

 private:
  template <typename T>
  using Bits = std::conditional_t<sizeof(T) == sizeof(std::uint32_t), std::uint32_t, std::uint64_t>;

  template <typename T>
  constexpr T get(int index) const {
    return std::bit_cast<T>(static_cast<Bits<T>>(registers_[index]));
  }
  template <typename T>
  constexpr void set(T value) {
    registers_[instruction_.to] = std::bit_cast<Bits<T>>(value);
  }

  Instruction instruction_;
  std::uint64_t registers_[kMostRegisters];
};

HEADRACE_KERNEL void evaluate(const Launch& launch, std::int64_t block, int thread) {
  const ExpressionTask& task =
      static_cast<const ExpressionTask*>(launch.tasks)[launch.task_of_block[block]];
  const std::int64_t first = (block - task.first_block) * kBlockThreads * kConvertElements + thread;
  ElementMachine machine;
  HEADRACE_NO_UNROLL
  for (int round = 0; round < kConvertElements; ++round) {
    const std::int64_t element = first + std::int64_t{round} * kBlockThreads;
    if (element < task.elements) machine.run(task, element);
  }
}

}  // namespace headrace::gpu::kernels
// NOLINTEND(modernize-avoid-c-arrays)
