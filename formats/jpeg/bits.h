#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

// Reads and writes the bits of a JPEG scan, highest first. In a file they are stuffed: a zero
// follows every data byte 0xff, so that it is not taken for a marker.
namespace headrace::jpeg {

struct Unstuffed {
  std::size_t read = 0;  // Less than the input's size if it stopped at a marker.
  std::size_t written = 0;
};

// Copies `from` up to its first marker, leaving out the stuffed zeros. If `zeros` is set, it gets
// the place in `to` of each 0xff whose zero was removed. A 0xff at the very end counts as data.
Unstuffed unstuff(std::span<const std::uint8_t> from, std::uint8_t* to,
                  std::vector<std::uint32_t>* zeros = nullptr);
// Copies `from`, adding a zero after each 0xff, and returns the end of the copy. `to` needs room
// for twice the size of `from`.
std::uint8_t* stuff(std::span<const std::uint8_t> from, std::uint8_t* to);

// Writes unstuffed bits. It stores whole words, so its buffer needs 8 spare bytes at the end.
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
  // Its lowest `pending_count_` bits are the start of the byte at `next_`.
  std::uint64_t pending_ = 0;
  unsigned pending_count_ = 0;
};

}  // namespace headrace::jpeg
