#include "graph/value.h"

#include <fmt/format.h>

#include <iomanip>
#include <sstream>

namespace headrace {

double Value::number() const {
  if (holds<bool>()) return get<bool>() ? 1 : 0;
  return holds<double>() ? get<double>() : static_cast<double>(get<std::int64_t>());
}

std::string to_string(const Value& value) {
  if (value.is_null()) return "null";
  if (value.holds<bool>()) return value.get<bool>() ? "true" : "false";
  if (value.holds<std::int64_t>()) return std::to_string(value.get<std::int64_t>());
  if (value.holds<double>()) {
    const std::string text = fmt::format("{}", value.get<double>());
    return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
  }
  if (value.holds<std::string>()) {
    std::ostringstream quoted;
    quoted << std::quoted(value.get<std::string>());
    return quoted.str();
  }
  std::vector<std::string> items;
  for (const Value& item : value.get<Value::List>()) items.push_back(to_string(item));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace headrace
