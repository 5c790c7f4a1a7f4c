#include "graph/formula/formula.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "core/error.h"
#include "core/limits.h"
#include "core/system/text.h"

namespace headrace {
namespace {

using enum Operation;

struct Symbol {
  std::string_view text;
  Operation operation;
  int precedence;
};

constexpr int kComparing = 1;
constexpr int kPrefix = 8;

// The parser takes the first match, so `**` must come before `*`, and `<=` before `<`.
constexpr std::array<Symbol, 18> kInfixSymbols = {{
    {"**", power, 9},
    {"//", floor_divide, 7},
    {"<<", shift_left, 5},
    {">>", shift_right, 5},
    {"==", equal, kComparing},
    {"!=", not_equal, kComparing},
    {"<=", less_equal, kComparing},
    {">=", greater_equal, kComparing},
    {"<", less, kComparing},
    {">", greater, kComparing},
    {"|", bit_or, 2},
    {"^", bit_xor, 3},
    {"&", bit_and, 4},
    {"+", add, 6},
    {"-", subtract, 6},
    {"*", multiply, 7},
    {"/", divide, 7},
    {"%", modulo, 7},
}};

bool is_name_character(char character) {
  const auto byte = static_cast<unsigned char>(character);
  return std::isalnum(byte) != 0 || byte == '_' || byte == '.' || byte >= 0x80;
}

class Parser {
 public:
  Parser(std::string_view text, const NameResolver& resolve)
      : text_(text), rest_(text), resolve_(resolve) {}

  Term parse() {
    Term term = expression(0);
    if (next().empty()) return term;
    if (rest_.starts_with("and ") || rest_.starts_with("or "))
      refuse("there is no `and` or `or`; use & or |, or a conditional");
    refuse("expected an operator");
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    constexpr std::size_t kLongestQuoted = 200;
    throw GraphError(fmt::format("formula '{}', column {}: {}", text_.substr(0, kLongestQuoted),
                                 text_.size() - rest_.size() + 1, reason));
  }

  std::string_view next() {
    while (!rest_.empty() && std::isspace(static_cast<unsigned char>(rest_[0])) != 0)
      rest_.remove_prefix(1);
    return rest_;
  }

  bool take(std::string_view symbol) {
    if (!next().starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  void expect(std::string_view symbol) {
    if (!take(symbol)) refuse(fmt::format("expected '{}'", symbol));
  }

  // A name or a number.
  std::string word() {
    const bool numeric = !next().empty() && (rest_[0] == '.' || std::isdigit(rest_[0] & 0x7f) != 0);
    std::size_t length = 0;
    while (length < rest_.size()) {
      const bool signs_exponent = numeric && length > 0 && (rest_[length - 1] | 0x20) == 'e' &&
                                  (rest_[length] == '-' || rest_[length] == '+');
      if (!is_name_character(rest_[length]) && !signs_exponent) break;
      ++length;
    }
    return std::string(std::exchange(rest_, rest_.substr(length)).substr(0, length));
  }

  static Term apply(Operation operation, Term first, std::optional<Term> second = {}) {
    Term term{.operation = operation};
    term.operands.push_back(std::move(first));
    if (second) term.operands.push_back(*std::move(second));
    return term;
  }

  Term expression(int least_precedence) {
    // Every term and every pair of parentheses passes here, so this bounds the depth too.
    if (++parts_ > limits::kFormulaParts)
      refuse(fmt::format("it has more than the limit of {} parts", limits::kFormulaParts));
    Term left = operand();
    for (bool compared = false;;) {
      const auto* symbol = std::ranges::find_if(
          kInfixSymbols, [&](const Symbol& known) { return next().starts_with(known.text); });
      if (symbol == kInfixSymbols.end() || symbol->precedence < least_precedence) return left;
      if (std::exchange(compared, symbol->precedence == kComparing) && compared)
        refuse("comparisons cannot be chained; write (a < b) & (b < c)");
      take(symbol->text);
      Term right = expression(symbol->operation == power ? kPrefix : symbol->precedence + 1);
      left = apply(symbol->operation, std::move(left), std::move(right));
    }
  }

  Term operand() {
    if (take("-")) return negated();
    if (take("+")) return expression(kPrefix);
    if (take("~")) return apply(invert, expression(kPrefix));
    if (take("(")) {
      Term inner = expression(0);
      expect(")");
      return inner;
    }
    if (take("$")) {
      const auto index = parse_number<int>(word());
      if (!index) refuse("expected the number of an input after '$'");
      return Term::of_input(*index);
    }
    const std::string name = word();
    if (name.empty()) refuse("expected a value");
    if (name == "not") return apply(logical_not, expression(kComparing));
    if (take("(")) return call(name);
    if (std::optional<Value> value = literal_of(name)) return {.literal = *std::move(value)};
    if (!resolve_) refuse(fmt::format("unknown name '{}'; inputs are $0, $1 and so on", name));
    return Term::of_input(resolve_(name));
  }

  // A minus sign before a number becomes part of the literal. Otherwise -2147483648 would be the
  // negation of a number that is too large for int32.
  Term negated() {
    const std::string_view start = rest_;
    const std::optional<Value> value = literal_of(fmt::format("-{}", word()));
    if (value && !next().starts_with("**")) return {.literal = *value};
    rest_ = start;
    return apply(negate, expression(kPrefix));
  }

  std::optional<Value> literal_of(const std::string& text) const {
    if (const std::string lower = lowercase(text); lower == "true" || lower == "false")
      return lower == "true";
    if (const auto integer = parse_number<std::int64_t>(text)) return *integer;
    const auto real = parse_number<double>(text);
    if (!real) return std::nullopt;
    if (text.find_first_not_of("-0123456789") == std::string::npos)
      refuse(fmt::format("{} does not fit in int64", text));
    return *real;
  }

  Term call(const std::string& name) {
    Term term{.operation = cast};
    int arity = 1;
    const std::vector<FormulaFunction>& functions = formula_functions();
    if (const auto found = std::ranges::find(functions, name, &FormulaFunction::name);
        found != functions.end()) {
      term.operation = found->operation;
      arity = found->arity;
    } else if (std::ranges::count(dtype_names(), name) > 0) {
      term.cast_to = dtype_named(name);
    } else {
      std::vector<std::string> known = dtype_names();
      for (const FormulaFunction& function : functions) known.emplace_back(function.name);
      refuse(fmt::format("unknown function '{}'{}", name, suggestion(name, known)));
    }
    do {
      term.operands.push_back(expression(0));
    } while (take(","));
    expect(")");
    if (std::ssize(term.operands) != arity)
      refuse(fmt::format("{} takes {} operand{}, not {}", name, arity, arity == 1 ? "" : "s",
                         term.operands.size()));
    return term;
  }

  std::string_view text_;
  std::string_view rest_;
  const NameResolver& resolve_;
  int parts_ = 0;
};

const Symbol* symbol_of(Operation operation) {
  const auto* found = std::ranges::find(kInfixSymbols, operation, &Symbol::operation);
  return found == kInfixSymbols.end() ? nullptr : found;
}

// With parentheses if it binds less tightly than `least_precedence`.
std::string print(const Term& term, int least_precedence) {
  const auto enclose = [&](int precedence, const std::string& text) {
    return precedence < least_precedence ? fmt::format("({})", text) : text;
  };
  if (term.operation == input) return fmt::format("${}", term.input);
  if (term.operation == literal) {
    const std::string text = to_string(term.literal);
    return text.starts_with('-') ? enclose(kPrefix, text) : text;
  }
  if (term.operation == negate || term.operation == invert) {
    // A negated literal is written as -(1), since -1 would be parsed back as a single literal.
    const std::string operand = print(term.operands[0], kPrefix);
    const bool is_literal = term.operands[0].operation == literal;
    return enclose(kPrefix,
                   name_of(term.operation) + (is_literal ? fmt::format("({})", operand) : operand));
  }
  if (const Symbol* symbol = symbol_of(term.operation)) {
    const bool groups_left = term.operation != power && symbol->precedence != kComparing;
    return enclose(
        symbol->precedence,
        fmt::format("{} {} {}", print(term.operands[0], symbol->precedence + (groups_left ? 0 : 1)),
                    symbol->text, print(term.operands[1], symbol->precedence + 1)));
  }
  std::vector<std::string> operands;
  operands.reserve(term.operands.size());
  for (const Term& operand : term.operands) operands.push_back(print(operand, 0));
  return fmt::format("{}({})",
                     term.operation == cast ? name_of(term.cast_to) : name_of(term.operation),
                     fmt::join(operands, ", "));
}

}  // namespace

std::vector<Term> Term::inputs(std::size_t count) {
  std::vector<Term> terms;
  while (terms.size() < count) terms.push_back(of_input(static_cast<int>(terms.size())));
  return terms;
}

int Term::size() const {
  int count = 1;
  for (const Term& operand : operands) count += operand.size();
  return count;
}

bool Term::uses_input(int index) const {
  return (operation == Operation::input && input == index) ||
         std::ranges::any_of(operands,
                             [&](const Term& operand) { return operand.uses_input(index); });
}

Term Term::with_inputs(const std::vector<Term>& replacements) const {
  if (operation == Operation::input) {
    if (input >= std::ssize(replacements))
      throw GraphError(fmt::format("its formula uses ${}, but it has {} inputs, counted from 0",
                                   input, replacements.size()));
    return replacements[input];
  }
  Term result{.operation = operation, .literal = literal, .cast_to = cast_to};
  for (const Term& operand : operands) result.operands.push_back(operand.with_inputs(replacements));
  return result;
}

Term parse_formula(std::string_view text, const NameResolver& resolve) {
  return Parser(text, resolve).parse();
}

std::string to_string(const Term& term) { return print(term, 0); }

std::string name_of(Operation operation) {
  if (operation == negate) return "-";
  if (operation == invert) return "~";
  if (const Symbol* symbol = symbol_of(operation)) return std::string(symbol->text);
  const std::vector<FormulaFunction>& functions = formula_functions();
  const auto found = std::ranges::find(functions, operation, &FormulaFunction::operation);
  return found == functions.end() ? "cast" : std::string(found->name);
}

const std::vector<FormulaFunction>& formula_functions() {
  using Op = Operation;
  static const std::vector<FormulaFunction> functions = {
      {"abs", Op::abs},        {"acos", Op::acos},      {"acosh", Op::acosh},
      {"asin", Op::asin},      {"asinh", Op::asinh},    {"atan", Op::atan},
      {"atan2", Op::atan2, 2}, {"atanh", Op::atanh},    {"cbrt", Op::cbrt},
      {"ceil", Op::ceil},      {"clamp", Op::clamp, 3}, {"cos", Op::cos},
      {"cosh", Op::cosh},      {"exp", Op::exp},        {"fabs", Op::fabs},
      {"floor", Op::floor},    {"fpow", Op::fpow, 2},   {"log", Op::log},
      {"log10", Op::log10},    {"log2", Op::log2},      {"logical_not", Op::logical_not},
      {"max", Op::max, 2},     {"min", Op::min, 2},     {"pow", Op::power, 2},
      {"round", Op::round},    {"rsqrt", Op::rsqrt},    {"sin", Op::sin},
      {"sinh", Op::sinh},      {"sqrt", Op::sqrt},      {"tan", Op::tan},
      {"tanh", Op::tanh},      {"where", Op::where, 3},
  };
  return functions;
}

}  // namespace headrace
