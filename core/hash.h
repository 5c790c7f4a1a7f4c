#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace headrace {

std::uint64_t hash64(std::string_view text);

// A running XXH3 hash. It detects accidents, not forgery.
class Hasher {
 public:
  Hasher();

  Hasher& add_bytes(std::span<const std::byte> bytes);
  Hasher& add_number(std::int64_t number);
  // Also hashes the length, so that neighbouring texts cannot run together.
  Hasher& add_text(std::string_view text);

  // 32 hexadecimal digits.
  std::string hex() const;

 private:
  struct Free {
    void operator()(XXH3_state_s* state) const;
  };
  std::unique_ptr<XXH3_state_s, Free> state_;
};

}  // namespace headrace
