#pragma once

#include <string_view>

// One line each on standard error, through the spdlog logger named "headrace". A program that
// registers a logger of that name first receives them instead.
namespace headrace {

void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

}  // namespace headrace
