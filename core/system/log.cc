#include "core/system/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "core/system/text.h"

namespace headrace {
namespace {

spdlog::logger& logger() {
  static const std::shared_ptr<spdlog::logger> instance = [] {
    if (auto registered = spdlog::get("headrace")) return registered;
    auto created = spdlog::stderr_color_mt("headrace");
    created->set_pattern("headrace: %^%l%$: %v");
    return created;
  }();
  return *instance;
}

}  // namespace

void log_info(std::string_view message) { logger().info("{}", printable(message)); }
void log_warning(std::string_view message) { logger().warn("{}", printable(message)); }
void log_error(std::string_view message) { logger().error("{}", printable(message)); }

}  // namespace headrace
