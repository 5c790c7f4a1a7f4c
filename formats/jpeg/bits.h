#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

// A scan's bits, highest first. In a file they are stuffed: a zero follows every byte 0xff.
namespace headrace::jpeg {

// More than the longest MCU, so that readers need to check their place only between MCUs.
inline constexpr std::size_t kSlackBytes = 4096;

// At least 57 bits from `bit` on, at the top of the result. It reads 8 bytes.
inline std::uint64_t peek(const std::uint8_t* bytes, std::uint64_t bit) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes + bit / 8, sizeof(word));
  return __builtin_bswap64(word) << (bit % 8);
}

struct Unstuffed {
  std::size_t read = 0;  // Less than all if a marker came.
  std::size_t written = 0;
};

// Copies up to the first marker. `zeros`, if set, gets the place in `to` of each byte that lost its
// zero. A last byte 0xff counts as data.
Unstuffed unstuff(std::span<const std::uint8_t> from, std::uint8_t* to,
                  std::vector<std::size_t>* zeros = nullptr);
// Returns the end of what it wrote, which is at most twice as long.
std::uint8_t* stuff(std::span<const std::uint8_t> from, std::uint8_t* to);

// It writes up to 8 bytes past the bits that it is given.
class BitWriter {
 public:
  explicit BitWriter(std::uint8_t* start) : start_(start), next_(start) {}

  // `count` is from 1 to 56, and `value` has no higher bits.
  void put(std::uint64_t value, unsigned count) {
    pending_ = pending_ << count | value;
    count += pending_count_;
    const std::uint64_t word = __builtin_bswap64(pending_ << (64 - count));
    std::memcpy(next_, &word, sizeof(word));
    next_ += count / 8;
    pending_count_ = count % 8;
  }
  void copy(const std::uint8_t* bytes, std::uint64_t first_bit, std::uint64_t end_bit);

  std::size_t size() const { return next_ - start_; }
  // Fills the last byte with ones.
  std::span<const std::uint8_t> finish();

 private:
  std::uint8_t* start_;
  std::uint8_t* next_;
  std::uint64_t pending_ = 0;  // Its lowest bits belong to `*next_`.
  unsigned pending_count_ = 0;
};

}  // namespace headrace::jpeg
