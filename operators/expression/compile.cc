#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/error.h"
#include "operators/expression/compile.h"

// Turns the typed tree of a formula into a list of instructions, so that the whole formula runs in
// one pass with no tensor for any intermediate result. It walks the tree depth first, converts each
// operand to the type that its operation works in, and reuses a register once its value is read.
//
// For example, take `$0 * ($1 + 1)`, where $0 is a uint8 image and $1 is a float32 scalar. The sum
// is the same for every element, so with `hoists` it goes to the prologue:
//   prologue:  r0 = input 1    r1 = literal 1.0            r2 = add r0, r1
//   body:      r3 = input 0    r4 = convert r3 to float32  r3 = multiply r4, r2
namespace headrace {
namespace {

using enum Operation;

struct Register {
  std::uint16_t index = 0;
  DType dtype = DType::int32;
};

Operation mirrored(Operation comparison) {
  if (comparison == less || comparison == greater) return comparison == less ? greater : less;
  if (comparison == less_equal) return greater_equal;
  return comparison == greater_equal ? less_equal : comparison;
}

class Compiler {
 public:
  explicit Compiler(bool hoists) : hoists_(hoists) {}

  Program compile(const TypedTerm& formula) {
    hoists_ = hoists_ && formula.spec.shape.rank() > 0;
    value_of(formula);
    return std::move(program_);
  }

 private:
  // Appends an instruction and returns the register of its result. That register is chosen before
  // the operands' are freed, so the two never overlap, which lets the CPU's loops vectorize.
  Register emit(Operation operation, DType dtype, const std::vector<Register>& operands,
                std::uint64_t bits = 0) {
    Instruction instruction{.operation = operation, .dtype = dtype, .bits = bits};
    // The body runs many times, and the prologue's values must last through all of them. So the
    // prologue always takes new registers, and those are never freed.
    if (free_.empty() || in_prologue_) free_.push_back(program_.register_count++);
    instruction.to = free_.back();
    free_.pop_back();
    for (std::size_t index = 0; index < operands.size(); ++index) {
      instruction.from.at(index) = operands[index].index;
      instruction.lane = lane_of(operands[0].dtype);
      const auto writes_it = [&](const Instruction& earlier) {
        return earlier.to == operands[index].index;
      };
      if (std::ranges::none_of(program_.prologue, writes_it))
        free_.push_back(operands[index].index);
    }
    (in_prologue_ ? program_.prologue : program_.body).push_back(instruction);
    return {instruction.to, dtype};
  }

  // Converts the number as it was written straight to `dtype`, so that a 0.1 beside a float64 is
  // not rounded to float32 on the way.
  Register constant(const Value& value, DType dtype) {
    std::uint64_t bits = 0;
    visit_dtype(dtype, [&]<typename T>(T) {
      const auto lane = saturate_cast<Lane<T>>(value.holds<std::int64_t>()
                                                   ? saturate_cast<T>(value.get<std::int64_t>())
                                                   : saturate_cast<T>(value.number()));
      std::memcpy(&bits, &lane, sizeof(lane));
    });
    return emit(literal, dtype, {}, bits);
  }

  Register promoted(Register value, DType dtype) {
    if (is_narrow_float(dtype) && value.dtype != dtype) return emit(cast, dtype, {value});
    if (lane_of(value.dtype) == lane_of(dtype)) return {value.index, dtype};
    return emit(convert, dtype, {value});
  }

  // Narrow types are computed in a wider lane. This wraps or rounds such a result back into the
  // range of its own type.
  Register narrowed(Register value) {
    if (value.dtype == lane_of(value.dtype) || value.dtype == DType::boolean) return value;
    return emit(is_narrow_float(value.dtype) ? cast : convert, value.dtype, {value});
  }

  Register operand_as(const TypedTerm& operand, DType dtype, bool is_condition) {
    const bool was_in_prologue = in_prologue_;
    in_prologue_ = in_prologue_ || (hoists_ && operand.spec.shape.rank() == 0);
    Register value;
    if (is_condition) {
      value = promoted(emit(cast, DType::boolean, {value_of(operand)}), dtype);
    } else if (operand.term->operation == literal) {
      value = constant(operand.term->literal, dtype);
    } else {
      value = promoted(value_of(operand), dtype);
    }
    in_prologue_ = was_in_prologue;
    return value;
  }

  // Compiles the operands, the largest first. No finished operand then holds a register while the
  // largest is computed, so the registers needed grow only with the logarithm of the formula's
  // size.
  std::vector<Register> operands_of(const TypedTerm& typed) {
    std::vector<std::size_t> order(typed.operands.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, {}, [&](std::size_t index) { return -typed.term->operands[index].size(); });
    std::vector<Register> values(order.size());
    for (const std::size_t index : order) {
      values[index] = operand_as(typed.operands[index], typed.working_dtype,
                                 typed.term->operation == where && index == 0);
    }
    return values;
  }

  // No type holds both an int64 and a uint64. So to compare those, `order` first gives -1, 0 or 1,
  // and the comparison is then made between that and 0.
  Register compare(const TypedTerm& typed, std::vector<Register> values) {
    Operation comparison = typed.term->operation;
    const bool left_is_huge = typed.operands[0].spec.dtype == DType::uint64;
    if (typed.working_dtype == DType::int64 &&
        (left_is_huge || typed.operands[1].spec.dtype == DType::uint64)) {
      if (left_is_huge) {
        std::swap(values[0], values[1]);
        comparison = mirrored(comparison);
      }
      values = {emit(order, DType::int32, values), constant(0, DType::int32)};
    }
    return emit(comparison, DType::boolean, values);
  }

  Register value_of(const TypedTerm& typed) {
    const Term& term = *typed.term;
    const DType dtype = typed.spec.dtype;
    if (term.operation == input) return emit(input, dtype, {}, term.input);
    if (term.operation == literal) return constant(term.literal, dtype);
    const std::vector<Register> values = operands_of(typed);
    if (is_comparison(term.operation)) return compare(typed, values);
    switch (term.operation) {
      case clamp:
        return emit(min, dtype, {emit(max, dtype, {values[0], values[1]}), values[2]});
      case cast:
      case where:
      case min:
      case max:
        return emit(term.operation, dtype, values);
      case fabs:
        return emit(abs, dtype, values);
      case fpow:
        return narrowed(emit(power, dtype, values));
      case invert:
        return narrowed(emit(dtype == DType::boolean ? logical_not : invert, dtype, values));
      default:
        return narrowed(emit(term.operation, dtype, values));
    }
  }

  bool hoists_;
  bool in_prologue_ = false;
  Program program_;
  std::vector<std::uint16_t> free_;
};

}  // namespace

Program compile(const TypedTerm& formula, bool hoists) {
  Program program = Compiler(hoists).compile(formula);
  if (!hoists && program.register_count > kMostRegisters)
    throw Error("its formula needs too many registers");
  return program;
}

}  // namespace headrace
