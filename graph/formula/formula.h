#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/dtype.h"
#include "graph/value.h"
#include "kernels/expression/operation.h"

// The text of an expression, such as "($0 - 128) / max($1, 1e-3)". Its syntax is Python's.
namespace headrace {

struct Term {
  Operation operation = Operation::literal;
  std::vector<Term> operands{};
  int input = 0;
  Value literal{};
  DType cast_to = DType::uint8;

  static Term of_input(int index) { return {.operation = Operation::input, .input = index}; }

  // The first `count` inputs, in order.
  static std::vector<Term> inputs(std::size_t count);

  // Counts this term and all within it.
  int size() const;
  bool uses_input(int index) const;
  // This term with `replacements[n]` in place of input n. Throws GraphError if there is none.
  Term with_inputs(const std::vector<Term>& replacements) const;
};

// Gives the input that a name stands for, or throws GraphError.
using NameResolver = std::function<int(const std::string& name)>;

// Throws GraphError, naming the column.
Term parse_formula(std::string_view text, const NameResolver& resolve = {});

// The text of a formula, which `parse_formula` turns back into the same term.
std::string to_string(const Term& term);

// Its symbol, or its function's name.
std::string name_of(Operation operation);

struct FormulaFunction {
  std::string_view name;
  Operation operation;
  int arity = 1;
};

// Beside these, the name of each dtype is a function that casts.
const std::vector<FormulaFunction>& formula_functions();

}  // namespace headrace
