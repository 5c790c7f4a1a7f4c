#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace headrace {

// A range of an object on a server.
struct CachedBytes {
  static constexpr std::int64_t kLargestBytes = 500 << 20;  // Cap'n Proto's lists end at 512 MiB.

  std::string version{};
  std::string bytes{};

  std::string serialize() const;
  // Nothing for bytes that are damaged or from a later release, since it can be made again.
  static std::optional<CachedBytes> parse(std::string_view file);
};

}  // namespace headrace
