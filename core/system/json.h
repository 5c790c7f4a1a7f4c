#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

// A value in a small JSON document, which it keeps alive. Asking for a member that is not there
// gives null, so a path can be followed without checks on the way.
class Json {
 public:
  Json() = default;
  // Nothing unless `text` is JSON. Python's NaN and Infinity count as null.
  static std::optional<Json> parse(std::string_view text);

  Json operator[](std::string_view key) const;
  bool has(std::string_view key) const;
  bool is_null() const;
  bool is_list() const;
  // Empty for any other kind of value.
  std::vector<Json> items() const;
  std::vector<std::string> keys() const;
  std::optional<std::string> text() const;
  // Wide enough for every 64-bit integer. True and false are 1 and 0.
  std::optional<long double> number() const;

 private:
  explicit Json(std::shared_ptr<const void> value) : value_(std::move(value)) {}

  std::shared_ptr<const void> value_;
};

// `text` as a JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string json_quoted(std::string_view text);

}  // namespace headrace
