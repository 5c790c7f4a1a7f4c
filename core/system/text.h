#pragma once

#include <charconv>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

// ASCII only, so that the result is the same in every locale.
std::string lowercase(std::string_view text);

std::string_view trim(std::string_view text);

// Empty parts are kept.
std::vector<std::string> split(std::string_view text, char separator);

// Escapes control characters, so that text from outside cannot steer a terminal or forge a line of
// the log. It also hides the credentials in URLs.
std::string printable(std::string_view text);

// The contents of a text file without its byte order mark. Throws FileError for UTF-16 and binary.
std::string_view text_of_file(std::string_view contents, const std::string& path);

// Calls `visit` with each line of a text file that is not blank, trimmed, and with its number. It
// puts the path and that number before the message of any Error.
void for_each_line(std::string_view contents, const std::string& path,
                   const std::function<void(std::string_view, std::int64_t)>& visit);

// "; did you mean 'x'?" if one of `known` is close to `word`, else a list of `known`.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

// Nothing unless all of `text` is a number that fits T.
template <typename T>
std::optional<T> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T number{};
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return number;
}

}  // namespace headrace
