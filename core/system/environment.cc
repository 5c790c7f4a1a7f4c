#include "core/system/environment.h"

#include <fmt/format.h>

#include <cstdlib>

#include "core/error.h"
#include "core/system/text.h"

namespace headrace {

std::string environment_text(const char* name, const std::string& fallback) {
  const char* value = secure_getenv(name);
  return value == nullptr || trim(value).empty() ? fallback : std::string(trim(value));
}

std::int64_t environment_count(const char* name, std::int64_t fallback, std::int64_t most) {
  const std::string text = environment_text(name, std::to_string(fallback));
  const auto count = parse_number<std::int64_t>(text);
  if (!count || *count < 0 || *count > most)
    throw Error(fmt::format("{} must be a whole number from 0 to {}, not '{}'", name, most, text));
  return *count;
}

std::string with_home_folder(const std::string& path) {
  return path == "~" || path.starts_with("~/") ? environment_text("HOME", "~") + path.substr(1)
                                               : path;
}

}  // namespace headrace
