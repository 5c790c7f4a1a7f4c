#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace headrace {

// The value of an argument: null, a flag, a number, a text, or a list of those.
class Value {
 public:
  using List = std::vector<Value>;

  // Implicit, so that arguments can be written as literals.
  Value() = default;
  Value(bool flag) : data_(flag) {}
  Value(std::integral auto number) : data_(static_cast<std::int64_t>(number)) {}
  Value(std::floating_point auto number) : data_(static_cast<double>(number)) {}
  Value(const char* text) : data_(std::string(text)) {}
  Value(std::string text) : data_(std::move(text)) {}
  Value(const std::filesystem::path& path) : data_(path.string()) {}
  template <typename T>
  Value(const std::vector<T>& items) : data_(List(items.begin(), items.end())) {}

  bool is_null() const { return holds<std::monostate>(); }
  template <typename T>
  bool holds() const {
    return std::holds_alternative<T>(data_);
  }
  template <typename T>
  const T& get() const {
    return std::get<T>(data_);
  }
  // The value as a double. It must be a flag, an integer or a real.
  double number() const;

  bool operator==(const Value& other) const { return data_ == other.data_; }

 private:
  std::variant<std::monostate, bool, std::int64_t, double, std::string, List> data_;
};

// Unambiguous: values that differ have different texts. Fingerprints hash it.
std::string to_string(const Value& value);

}  // namespace headrace
