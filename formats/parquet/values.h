#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/parquet/allowance.h"
#include "formats/parquet/metadata.h"

namespace headrace::parquet {

// Decoded values of one leaf, without its nulls. Those of one width lie side by side. The others
// are views, so that a dictionary's entry is never copied.
struct Values {
  explicit Values(const ValueType& leaf) : type(leaf), width(leaf.width()) {}

  std::int64_t size() const { return width == 0 ? std::ssize(views) : std::ssize(fixed) / width; }
  std::string_view bytes(std::int64_t index) const {
    return width == 0 ? views[index] : std::string_view(fixed).substr(index * width, width);
  }
  template <typename T>
  T at(std::int64_t index) const {
    T value;
    std::memcpy(&value, &fixed[index * width], sizeof(value));
    return value;
  }

  // Adds `count` values. Views point into `page` or `dictionary`, which may be null.
  void decode(std::int32_t encoding, std::string_view page, std::int64_t count,
              const Values* dictionary, Allowance& allowance);

  ValueType type;
  std::int64_t width;
  std::string fixed{};
  std::vector<std::string_view> views{};
  std::vector<std::shared_ptr<const void>> owners{};  // Of what the views point into.
};

inline constexpr std::int32_t kPlain = 0;
inline constexpr std::int32_t kRunLengths = 3;

// Throws SampleError with its name.
[[noreturn]] void refuse_encoding(std::int32_t encoding);

// Removes and returns the first `size` bytes.
std::string_view take_bytes(std::string_view& rest, std::int64_t size);
// The same for bytes that follow their length.
std::string_view take_sized(std::string_view& rest);

// Fills `levels`, which are at most `most`, from runs of equal and of bit-packed numbers.
void decode_levels(std::string_view bytes, int most, std::span<std::uint8_t> levels);

}  // namespace headrace::parquet
