#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace headrace {

// The layout of every binary file: 8 bytes of magic, the version and the XXH3-64 of the payload as
// little-endian uint64, then the payload, which is one flat Cap'n Proto message.
struct Envelope {
  std::string_view magic;
  std::string_view noun;
  std::uint64_t version;

  bool matches(std::string_view bytes) const { return bytes.starts_with(magic); }
  std::string wrap(std::string_view payload) const;
  // Throws Error if `bytes` is of another kind, from a later release, or damaged.
  std::string_view unwrap(std::string_view bytes) const;
};

}  // namespace headrace
