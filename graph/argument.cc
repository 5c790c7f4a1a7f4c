#include "graph/argument.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/system/text.h"

namespace headrace {
namespace {

constexpr std::size_t kLongestQuotedValue = 200;

[[noreturn]] void mistyped(const ArgumentSpec& spec, const Value& value) {
  throw GraphError(fmt::format("argument '{}' must be {}, not {}", spec.name, spec.describe_type(),
                               to_string(value).substr(0, kLongestQuotedValue)));
}

template <typename Failure>
void check_range(const ArgumentSpec& spec, double number) {
  if (number >= spec.minimum && number <= spec.maximum) return;
  std::string bound = "finite";
  if (std::isfinite(number)) {
    bound = number < spec.minimum ? fmt::format("at least {}", spec.minimum)
                                  : fmt::format("at most {}", spec.maximum);
  }
  throw Failure(fmt::format("argument '{}' must be {}, not {}", spec.name, bound, number));
}

bool is_integral(ArgumentType type) {
  return type == ArgumentType::integer || type == ArgumentType::integers;
}

Value coerce_text(const ArgumentSpec& spec, const Value& value) {
  if (!value.holds<std::string>()) mistyped(spec, value);
  if (spec.choices.empty()) return value;
  const auto& typed = value.get<std::string>();
  std::string choice = lowercase(typed);
  if (std::ranges::find(spec.choices, choice) == spec.choices.end()) {
    throw GraphError(fmt::format("argument '{}' cannot be '{}'{}", spec.name, typed,
                                 suggestion(typed, spec.choices)));
  }
  return choice;
}

Value coerce_scalar(const ArgumentSpec& spec, const Value& value) {
  if (spec.is_text()) return coerce_text(spec, value);
  if (spec.type == ArgumentType::flag) {
    if (value.holds<bool>()) return value;
    if (value != Value(0) && value != Value(1)) mistyped(spec, value);
    return value == Value(1);
  }
  if (!value.holds<std::int64_t>() && !value.holds<double>()) mistyped(spec, value);
  const double number = value.number();
  check_range<GraphError>(spec, number);
  if (!is_integral(spec.type)) return number;
  if (value.holds<std::int64_t>()) return value;
  if (number != std::trunc(number) || std::abs(number) > 0x1p53) mistyped(spec, value);
  return static_cast<std::int64_t>(number);
}

bool takes_count(const ArgumentSpec& spec, std::int64_t count) {
  if (count == 1) return true;
  return spec.is_list() && count > 0 &&
         (spec.length == 0 || std::cmp_equal(spec.length, count) ||
          std::cmp_equal(spec.volume_length, count));
}

}  // namespace

std::string ArgumentSpec::describe_type() const {
  if (type == ArgumentType::flag) return "true or false";
  if (!choices.empty()) return fmt::format("one of {}", fmt::join(choices, ", "));
  const char* noun = is_integral(type) ? "integer" : "number";
  if (is_text()) noun = "text";
  if (!is_list()) return fmt::format("{} {}", is_integral(type) ? "an" : "a", noun);
  if (volume_length > 0)
    return fmt::format("{} {}s, or {} for a volume", length, noun, volume_length);
  return length == 0 ? fmt::format("a list of {}s", noun) : fmt::format("{} {}s", length, noun);
}

Value ArgumentSpec::coerce(const Value& value) const {
  if (!is_list()) return coerce_scalar(*this, value);
  Value::List items;
  if (value.holds<Value::List>()) {
    for (const Value& item : value.get<Value::List>()) items.push_back(coerce_scalar(*this, item));
  } else {
    items.push_back(coerce_scalar(*this, value));
  }
  if (length == 0 || items.size() == length || (volume_length > 0 && items.size() == volume_length))
    return items;
  if (items.size() != 1) mistyped(*this, value);
  return Value::List(length, items.front());
}

void ArgumentSpec::check_source(const TensorSpec& spec) const {
  const bool fractional = is_float(spec.dtype);
  const bool loses_fraction = fractional && (is_integral(type) || type == ArgumentType::flag);
  const bool wrong_count = spec.shape.is_fixed() && !takes_count(*this, spec.shape.elements());
  if (loses_fraction || wrong_count || (spec.shape.rank() > 1 && !is_list())) {
    throw GraphError(fmt::format("argument '{}' must be {}, but its source gives {}", name,
                                 describe_type(), to_string(spec)));
  }
}

std::vector<double> ArgumentSpec::numbers_of(const Tensor& tensor) const {
  const std::int64_t count = tensor.shape().elements();
  if (!takes_count(*this, count)) {
    throw SampleError(fmt::format("argument '{}' must be {}, but its source gave {} values", name,
                                  describe_type(), count));
  }
  std::vector<double> numbers;
  for (std::int64_t index = 0; index < count; ++index) {
    numbers.push_back(tensor.number(index));
    check_range<SampleError>(*this, numbers.back());
  }
  if (length > numbers.size()) numbers.resize(length, tensor.number(0));
  return numbers;
}

namespace arg {

Builder::Builder(ArgumentType type, std::string name, std::string doc, Value fallback)
    : spec_{std::move(name), type, std::move(doc), std::move(fallback)} {}

Builder& Builder::required() {
  spec_.required = true;
  return *this;
}

Builder& Builder::per_sample() {
  spec_.per_sample = true;
  return *this;
}

Builder& Builder::location() {
  spec_.location = true;
  return *this;
}

Builder& Builder::length(std::size_t count, std::size_t for_volumes) {
  spec_.volume_length = for_volumes;
  spec_.length = count;
  return *this;
}

Builder& Builder::at_least(double minimum) { return within(minimum, spec_.maximum); }

Builder& Builder::at_most(double maximum) { return within(spec_.minimum, maximum); }

Builder& Builder::within(double minimum, double maximum) {
  spec_.minimum = minimum;
  spec_.maximum = maximum;
  return *this;
}

Builder& Builder::one_of(std::vector<std::string> choices) {
  spec_.choices = std::move(choices);
  return *this;
}

Builder::operator ArgumentSpec() const { return spec_; }

Builder flag(std::string name, std::string doc, bool fallback) {
  return {ArgumentType::flag, std::move(name), std::move(doc), fallback};
}
Builder integer(std::string name, std::string doc, Value fallback) {
  return {ArgumentType::integer, std::move(name), std::move(doc), std::move(fallback)};
}
Builder real(std::string name, std::string doc, Value fallback) {
  return {ArgumentType::real, std::move(name), std::move(doc), std::move(fallback)};
}
Builder text(std::string name, std::string doc, Value fallback) {
  return {ArgumentType::text, std::move(name), std::move(doc), std::move(fallback)};
}
Builder integers(std::string name, std::string doc, Value fallback) {
  return {ArgumentType::integers, std::move(name), std::move(doc), std::move(fallback)};
}
Builder reals(std::string name, std::string doc, Value fallback) {
  return {ArgumentType::reals, std::move(name), std::move(doc), std::move(fallback)};
}

Builder texts(std::string name, std::string doc, Value fallback) {
  return {ArgumentType::texts, std::move(name), std::move(doc), std::move(fallback)};
}

}  // namespace arg

}  // namespace headrace
