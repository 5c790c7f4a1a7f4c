// The CPU's register machine. Each register holds the values of up to kRunLength elements, so an
// instruction is decoded once for a whole run and becomes a plain loop. The compiler vectorizes
// those loops, once for each instruction set.

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "kernels/expression/arithmetic.h"
#include "kernels/expression/input_cursor.h"
#include "kernels/expression/program.h"

#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/expression/evaluate.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace headrace::evaluator::HWY_NAMESPACE {

constexpr std::int64_t kRegisterBytes = kRunLength * sizeof(std::uint64_t);

template <typename Function, typename To, typename... From>
[[gnu::noinline, gnu::flatten]] void map(std::int64_t count, To* HWY_RESTRICT to,
                                         const From* HWY_RESTRICT... from) {
  for (std::int64_t index = 0; index < count; ++index) to[index] = Function()(from[index]...);
}

template <typename T>
struct Load {
  Lane<T> operator()(T value) const { return saturate_cast<Lane<T>>(value); }
};

template <typename T>
struct Store {
  T operator()(Lane<T> value) const { return static_cast<T>(arithmetic::canonical(value)); }
};

class Machine {
 public:
  Machine(const Evaluation& evaluation, BufferPool& scratch)
      : memory_(scratch.take(evaluation.program->register_count * kRegisterBytes +
                             std::ssize(evaluation.inputs) * InputCursor::kStagingBytes)) {
    auto* staging = place<std::byte>(evaluation.program->register_count);
    for (const StridedView& view : evaluation.inputs)
      cursors_.emplace_back(view, std::exchange(staging, staging + InputCursor::kStagingBytes));
  }

  void run(const std::vector<Instruction>& instructions, std::int64_t first, std::int64_t count) {
    count_ = count;
    for (const Instruction& instruction : instructions) {
      instruction_ = &instruction;
      if (instruction.operation == Operation::input ||
          instruction.operation == Operation::literal) {
        visit_dtype(instruction.dtype, [&]<typename T>(T) { load<T>(first); });
      } else {
        if (instruction.can_fail()) check_divisors();
        arithmetic::execute(instruction, *this);
      }
    }
  }

  // Writes the result of the last instruction to the output.
  void store(DType dtype, std::byte* to) {
    visit_dtype(dtype, [&]<typename T>(T) {
      map<Store<T>>(count_, reinterpret_cast<T*>(to), place<const Lane<T>>(instruction_->to));
    });
  }

  template <typename T, typename Function>
  void apply(Function function) {
    const T* a = place<T>(instruction_->from[0]);
    const T* b = place<T>(instruction_->from[1]);
    const T* c = place<T>(instruction_->from[2]);
    if constexpr (std::is_invocable_v<Function, T>) {
      map<Function>(count_, place<decltype(function(*a))>(instruction_->to), a);
    } else if constexpr (std::is_invocable_v<Function, T, T>) {
      map<Function>(count_, place<decltype(function(*a, *b))>(instruction_->to), a, b);
    } else {
      map<Function>(count_, place<T>(instruction_->to), a, b, c);
    }
  }

  static float to_half(double value) { return saturate_cast<float>(Half(value)); }

 private:
  template <typename T>
  T* place(int index) const {
    return reinterpret_cast<T*>(memory_.get() + index * kRegisterBytes);
  }

  template <typename T>
  void load(std::int64_t first) {
    auto* to = place<Lane<T>>(instruction_->to);
    if (instruction_->operation == Operation::literal) {
      Lane<T> value{};
      std::memcpy(&value, &instruction_->bits, sizeof(value));
      std::fill_n(to, count_, value);
      return;
    }
    const std::byte* from = cursors_[instruction_->bits].read(first, count_, instruction_->dtype);
    map<Load<T>>(count_, to, reinterpret_cast<const T*>(from));
  }

  void check_divisors() const {
    const auto has_zero = [&](const auto* divisors) {
      return std::count(divisors, divisors + count_, 0) > 0;
    };
    const int index = instruction_->from[1];
    if (instruction_->lane == DType::int32 ? has_zero(place<std::int32_t>(index))
                                           : has_zero(place<std::int64_t>(index)))
      throw SampleError(kZeroDivisor);
  }

  Buffer memory_;
  std::vector<InputCursor> cursors_;
  const Instruction* instruction_ = nullptr;
  std::int64_t count_ = 0;
};

void run(const Evaluation& evaluation, BufferPool& scratch) {
  const Tensor& output = evaluation.output;
  const std::int64_t elements = output.shape().elements();
  if (elements == 0) return;
  Machine machine(evaluation, scratch);
  machine.run(evaluation.program->prologue, 0, std::min(elements, kRunLength));
  for (std::int64_t first = 0; first < elements; first += kRunLength) {
    machine.run(evaluation.program->body, first, std::min(elements - first, kRunLength));
    machine.store(output.dtype(), output.buffer().get() + first * size_of(output.dtype()));
  }
}

}  // namespace headrace::evaluator::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace {
namespace evaluator {

HWY_EXPORT(run);

void dispatch(const Evaluation& evaluation, BufferPool& scratch) {
  HWY_DYNAMIC_DISPATCH(run)(evaluation, scratch);
}

}  // namespace evaluator

void evaluate(const Evaluation& evaluation, BufferPool& scratch) {
  evaluator::dispatch(evaluation, scratch);
}

}  // namespace headrace
#endif
