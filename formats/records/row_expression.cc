#include "formats/records/row_expression.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <compare>

#include "core/error.h"
#include "core/system/text.h"

namespace headrace {

// An operation is named by its usual spelling. A literal has none, and a name has `$`.
struct RowExpression::Part {
  std::string operation{};
  std::vector<Part> operands{};
  Cell literal{};
  std::size_t name = 0;
};

namespace {

using Part = RowExpression::Part;

constexpr int kMostOperations = 500;
constexpr int kDeepestBrackets = 50;
constexpr std::array kFunctions = {"abs", "len", "lower", "max", "min"};

bool is_word_letter(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return std::isalnum(byte) != 0 || byte == '_' || byte == '.' || byte >= 0x80;
}

Cell truth(bool is_true) { return {.number = is_true ? 1 : 0}; }

// Takes Python's spelling and SQL's.
class RowParser {
 public:
  RowParser(std::string_view text, std::vector<std::string>& names)
      : text_(text), rest_(text), names_(names) {}

  Part parse() {
    Part whole = either();
    if (!trim(rest_).empty()) fail("expected an operator or the end");
    return whole;
  }

 private:
  [[noreturn]] void fail(const std::string& reason) const {
    throw GraphError(fmt::format("{}, at column {}", reason, text_.size() - rest_.size() + 1));
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view word) {
    skip_spaces();
    const bool goes_on = is_word_letter(word.back()) && rest_.size() > word.size() &&
                         is_word_letter(rest_[word.size()]);
    if (goes_on || lowercase(rest_.substr(0, word.size())) != word) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  // Empty if none of them comes next.
  std::string take_any(std::initializer_list<const char*> words) {
    for (const char* word : words) {
      if (take(word)) return word;
    }
    return "";
  }

  template <typename... Operands>
  Part make(std::string operation, Operands... operands) {
    if (++operation_count_ > kMostOperations)
      fail(fmt::format("it has more than the limit of {} operations", kMostOperations));
    Part part{std::move(operation)};
    (part.operands.push_back(std::move(operands)), ...);
    return part;
  }

  Part either() {
    if (++depth_ > kDeepestBrackets) fail("its brackets are nested too deep");
    Part left = both();
    while (!take_any({"or", "||", "|"}).empty()) left = make("or", std::move(left), both());
    --depth_;
    return left;
  }

  Part both() {
    Part left = negation();
    while (!take_any({"and", "&&", "&"}).empty()) left = make("and", std::move(left), negation());
    return left;
  }

  Part negation() {
    if (take_any({"not", "~", "!"}).empty()) return comparison();
    Part negated = make("not");
    negated.operands.push_back(negation());
    return negated;
  }

  Part null_test(Part value, bool is_negated) {
    Part test = make("is null", std::move(value));
    return is_negated ? make("not", std::move(test)) : test;
  }

  Part membership(Part value) {
    const std::string bracket = take_any({"(", "["});
    if (bracket.empty()) return make("within", std::move(value), sum());
    return with_items(make("in", std::move(value)), bracket == "(" ? ")" : "]");
  }

  Part comparison() {
    Part left = sum();
    if (take("is")) {
      const bool is_negated = take("not");
      if (take_any({"none", "null"}).empty()) fail("expected None after `is`");
      return null_test(std::move(left), is_negated);
    }
    if (take("in")) return membership(std::move(left));
    if (take("not")) {
      if (!take("in")) fail("expected `in` after `not`");
      return make("not", membership(std::move(left)));
    }
    // As in Python, `a < b < c` means `a < b and b < c`.
    std::optional<Part> chain;
    int shared_operations = 0;
    for (std::string sign;
         !(sign = take_any({"==", "!=", "<>", "<=", ">=", "<", ">", "="})).empty();) {
      if (sign == "=") sign = "==";
      if (sign == "<>") sign = "!=";
      operation_count_ += shared_operations;  // The value between two signs is there twice.
      const int before = operation_count_;
      Part right = sum();
      shared_operations = operation_count_ - before;
      const bool tests_null =
          right.operation.empty() && right.literal.is_null() && (sign == "==" || sign == "!=");
      Part link = tests_null ? null_test(left, sign == "!=") : make(sign, left, right);
      chain = chain ? make("and", std::move(*chain), std::move(link)) : std::move(link);
      left = std::move(right);
    }
    return std::move(chain ? *chain : left);
  }

  Part sum() {
    Part left = product();
    for (std::string sign; !(sign = take_any({"+", "-"})).empty();)
      left = make(sign, std::move(left), product());
    return left;
  }

  Part product() {
    Part left = factor();
    for (std::string sign; !(sign = take_any({"*", "//", "/", "%"})).empty();)
      left = make(sign, std::move(left), factor());
    return left;
  }

  Part with_items(Part list, const char* closing) {
    while (!take(closing)) {
      list.operands.push_back(either());
      if (take(",")) continue;
      if (!take(closing)) fail(fmt::format("expected `{}`", closing));
      break;
    }
    return list;
  }

  Part factor() {
    if (take("-")) {
      Part negative = make("-", Part{.literal = truth(false)});
      negative.operands.push_back(factor());
      return negative;
    }
    if (take("(")) {
      Part inner = either();
      if (!take(")")) fail("expected `)`");
      return inner;
    }
    if (const std::string word = take_any({"true", "false"}); !word.empty())
      return {.literal = truth(word == "true")};
    if (!take_any({"none", "null"}).empty()) return {};
    if (rest_.starts_with('\'') || rest_.starts_with('"')) return {.literal = {.text = quoted()}};
    if (rest_.starts_with('`')) return name(quoted());
    if (rest_.empty() || !is_word_letter(rest_.front())) fail("expected a name or a value");
    if (std::isdigit(static_cast<unsigned char>(rest_.front())) != 0 || rest_.front() == '.')
      return number();
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_word_letter));
    rest_.remove_prefix(word.size());
    return take("(") ? call(lowercase(word)) : name(word);
  }

  std::string quoted() {
    const char quote = rest_.front();
    std::string text;
    for (std::size_t index = 1; index < rest_.size(); ++index) {
      if (rest_[index] == quote) {
        rest_.remove_prefix(index + 1);
        return text;
      }
      const bool is_escape = rest_[index] == '\\' && index + 1 < rest_.size();
      const char letter = rest_[is_escape ? ++index : index];
      text += is_escape && letter == 'n' ? '\n' : (is_escape && letter == 't' ? '\t' : letter);
    }
    fail("this quote is never closed");
  }

  // A real number is a double, as in the data. An integer keeps all its 64 bits.
  Part number() {
    double real = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), real);
    const std::string_view digits(rest_.data(), end);
    rest_.remove_prefix(digits.size());
    if (error != std::errc() || (!rest_.empty() && is_word_letter(rest_.front())))
      fail("this is no number; put a name that starts with a digit in backquotes");
    const auto integer = parse_number<std::uint64_t>(digits);
    return {.literal = {.number = integer ? static_cast<long double>(*integer) : real}};
  }

  Part name(const std::string& word) {
    if (std::ranges::count(names_, word) == 0) names_.push_back(word);
    if (names_.size() > kMostOperations) fail("it has too many names");
    return {.operation = "$",
            .name = static_cast<std::size_t>(std::ranges::find(names_, word) - names_.begin())};
  }

  Part call(const std::string& function) {
    if (std::ranges::count(kFunctions, function) == 0) {
      fail(fmt::format("there is no function '{}'{}", function,
                       suggestion(function, {kFunctions.begin(), kFunctions.end()})));
    }
    Part part = with_items(make(function), ")");
    const std::size_t count = function == "min" || function == "max" ? 2 : 1;
    if (part.operands.size() != count) fail(fmt::format("{} takes {} value(s)", function, count));
    return part;
  }

  std::string_view text_;
  std::string_view rest_;
  std::vector<std::string>& names_;
  int operation_count_ = 0;
  int depth_ = 0;
};

std::string describe(const Cell& cell) {
  if (cell.text) return fmt::format("the text {:?}", cell.text->substr(0, 40));
  return cell.number ? fmt::format("the number {}", static_cast<double>(*cell.number))
                     : "a list or bytes";
}

long double number_in(const Cell& cell) {
  if (!cell.number) throw Error(describe(cell) + " is no number");
  return *cell.number;
}

const std::string& text_in(const Cell& cell) {
  if (!cell.text) throw Error(describe(cell) + " is no text");
  return *cell.text;
}

// Nothing for null, which is neither true nor false.
std::optional<bool> truth_of(const Cell& cell) {
  if (cell.is_null()) return std::nullopt;
  return cell.number ? *cell.number != 0 : (cell.text ? !cell.text->empty() : *cell.length > 0);
}

std::partial_ordering order_of(const Cell& left, const Cell& right) {
  if (left.number && right.number) return *left.number <=> *right.number;
  if (left.text && right.text) return *left.text <=> *right.text;
  throw Error(fmt::format("cannot compare {} with {}", describe(left), describe(right)));
}

Cell apply_to_one(std::string_view operation, const Cell& value) {
  if (operation == "is null") return truth(value.is_null());
  if (value.is_null()) return {};
  if (operation == "not") return truth(!*truth_of(value));
  if (operation == "abs") return {.number = std::abs(number_in(value))};
  if (operation == "lower") return {.text = lowercase(text_in(value))};
  const auto starts_letter = [](char byte) { return (byte & 0xc0) != 0x80; };
  return {.number =
              value.length ? *value.length : std::ranges::count_if(text_in(value), starts_letter)};
}

Cell apply_to_two(std::string_view operation, const Cell& left, const Cell& right) {
  if (left.is_null() || right.is_null()) return {};
  if (operation == "within") return truth(text_in(right).find(text_in(left)) != std::string::npos);
  if (operation == "!=") return truth(std::is_neq(order_of(left, right)));
  if (operation.find_first_of("<=>") == 0) {
    const std::partial_ordering order = order_of(left, right);
    const char sign = std::is_lt(order) ? '<' : (std::is_gt(order) ? '>' : '=');
    return truth(operation.find(sign) != std::string_view::npos);
  }
  const long double first = number_in(left);
  const long double second = number_in(right);
  if (operation == "min") return {.number = std::min(first, second)};
  if (operation == "max") return {.number = std::max(first, second)};
  // Whole numbers stay exact, and all others are rounded as Python's are.
  const auto rounded = [](long double number) {
    return Cell::of_number(std::trunc(number) == number ? number : static_cast<double>(number));
  };
  if (operation == "+") return rounded(first + second);
  if (operation == "-") return rounded(first - second);
  if (operation == "*") return rounded(first * second);
  if (second == 0) return {};
  if (operation == "/") return rounded(first / second);
  const long double rest = std::fmod(first, second);
  const long double modulus = rest != 0 && (rest < 0) != (second < 0) ? rest + second : rest;
  return rounded(operation == "%" ? modulus : std::round((first - modulus) / second));
}

Cell value_of(const Part& part, std::span<const Cell> cells) {
  const std::string& operation = part.operation;
  if (operation.empty()) return part.literal;
  if (operation == "$") return cells[part.name];
  const Cell first = value_of(part.operands[0], cells);
  if (operation == "in") {
    if (first.is_null()) return {};
    return truth(std::any_of(part.operands.begin() + 1, part.operands.end(), [&](const Part& item) {
      const Cell other = value_of(item, cells);
      return !other.is_null() && std::is_eq(order_of(first, other));
    }));
  }
  if (part.operands.size() == 1) return apply_to_one(operation, first);
  if (operation != "and" && operation != "or")
    return apply_to_two(operation, first, value_of(part.operands[1], cells));
  const bool decisive = operation == "or";
  if (truth_of(first) == decisive) return truth(decisive);
  const std::optional<bool> second = truth_of(value_of(part.operands[1], cells));
  if (second == decisive) return truth(decisive);
  return first.is_null() || !second ? Cell() : truth(!decisive);
}

}  // namespace

Cell Cell::of_number(long double number) { return std::isnan(number) ? Cell() : Cell{number}; }

RowExpression::RowExpression(std::string argument, std::string_view text)
    : argument_(std::move(argument)) {
  try {
    root_ = std::make_shared<const Part>(RowParser(text, names_).parse());
  } catch (const GraphError& error) {
    throw GraphError(fmt::format("argument '{}': {}", argument_, error.what()));
  }
}

Cell RowExpression::evaluate(std::span<const Cell> cells) const {
  try {
    return value_of(*root_, cells);
  } catch (const Error& error) {
    throw Error(fmt::format("in '{}', {}", argument_, error.what()));
  }
}

bool RowExpression::holds_for(std::span<const Cell> cells) const {
  return truth_of(evaluate(cells)).value_or(false);
}

float RowExpression::number_for(std::span<const Cell> cells) const {
  const Cell value = evaluate(cells);
  if (!value.is_null() && !value.number)
    throw Error(
        fmt::format("'{}' gives {}; for its length, use len()", argument_, describe(value)));
  return static_cast<float>(std::clamp(value.number.value_or(0), -1e38L, 1e38L));
}

}  // namespace headrace
