#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "graph/value.h"

namespace headrace {

enum class ArgumentType : std::uint8_t { flag, integer, real, text, integers, reals, texts };

// One keyword of an operator. The functions of `arg`, below, make it.
struct ArgumentSpec {
  std::string name{};
  ArgumentType type = ArgumentType::real;
  std::string doc{};
  Value fallback{};  // The default; null if there is none.
  bool required = false;
  bool per_sample = false;  // May come from another operator.
  bool location = false;    // Says where data lies, so checkpoints ignore it.
  // A list's required length, or 0 for any. A single value is repeated to fill it.
  std::size_t length = 0;
  std::size_t volume_length = 0;  // Another length that it may have, for volumes.
  double minimum = std::numeric_limits<double>::lowest();
  double maximum = std::numeric_limits<double>::max();
  std::vector<std::string> choices{};  // The allowed texts, in lower case. Empty allows any.

  bool is_list() const { return type >= ArgumentType::integers; }
  bool is_text() const { return type == ArgumentType::text || type == ArgumentType::texts; }

  // For example "2 integers".
  std::string describe_type() const;

  // `value` in this argument's own type. Throws GraphError rather than lose information.
  Value coerce(const Value& value) const;

  // Throws GraphError unless tensors of `spec` can supply this argument.
  void check_source(const TensorSpec& spec) const;
  // The numbers that `tensor` supplies for one sample. Throws SampleError if they do not suit.
  std::vector<double> numbers_of(const Tensor& tensor) const;
};

// Declares an argument in one expression: `arg::real("angle", "In degrees.").required()`.
namespace arg {

class Builder {
 public:
  Builder(ArgumentType type, std::string name, std::string doc, Value fallback);

  Builder& required();
  Builder& per_sample();
  Builder& location();
  Builder& length(std::size_t count, std::size_t for_volumes = 0);
  Builder& at_least(double minimum);
  Builder& at_most(double maximum);
  Builder& within(double minimum, double maximum);
  Builder& one_of(std::vector<std::string> choices);
  operator ArgumentSpec() const;

 private:
  ArgumentSpec spec_;
};

Builder flag(std::string name, std::string doc, bool fallback = false);
Builder integer(std::string name, std::string doc, Value fallback = {});
Builder real(std::string name, std::string doc, Value fallback = {});
Builder text(std::string name, std::string doc, Value fallback = {});
Builder integers(std::string name, std::string doc, Value fallback = {});
Builder reals(std::string name, std::string doc, Value fallback = {});
Builder texts(std::string name, std::string doc, Value fallback = {});

}  // namespace arg

}  // namespace headrace
