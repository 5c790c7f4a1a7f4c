#pragma once

#include <cstdint>
#include <string>

namespace headrace {

// A variable that is empty counts as unset.
std::string environment_text(const char* name, const std::string& fallback = "");
// Throws Error unless it is a whole number from 0 to `most`.
std::int64_t environment_count(const char* name, std::int64_t fallback, std::int64_t most);
// Puts the variable HOME in the place of a `~` that is the first part of `path`.
std::string with_home_folder(const std::string& path);

}  // namespace headrace
