#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

#include "kernels/jpeg/huffman.h"

namespace headrace::jpeg {

// Returns the bits from `bit` on, starting at the result's highest bit. At least 57 are valid. It
// always reads 8 bytes.
inline std::uint64_t peek(const std::uint8_t* bytes, std::uint64_t bit) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes + bit / 8, sizeof(word));
  return __builtin_bswap64(word) << (bit % 8);
}

// A piece of a scan that is read on the guess that an MCU starts at its first bit.
struct Stretch {
  std::uint32_t bit = 0;
  std::uint32_t end_bit = 0;
  std::span<std::uint32_t> block_ends{};  // The bit after each block.
};

// Decodes Huffman codes on the CPU, from several places of a scan at once. lanes.cc says how. All
// `bytes` are unstuffed, and have kSlackBytes after the last `end_bit`.
class LaneDecoder {
 public:
  explicit LaneDecoder(const McuCodes& codes);  // They must outlive this object.
  ~LaneDecoder();

  // Stores the runs' coefficients in `blocks`, which must hold zeros and starts at the first run's
  // first block. False if a run is damaged.
  bool decode(const std::uint8_t* bytes, std::span<const Run> runs, std::int16_t* blocks) const;

  // Fills each stretch's `block_ends`, and shortens it to the blocks that were found before the
  // bits or the room ran out. At bits that are no code, it guesses anew and moves `bit` there.
  void trace(const std::uint8_t* bytes, std::span<Stretch> stretches) const;
  // The same for the one MCU at `bit`, without guessing. False if it is damaged.
  bool trace_mcu(const std::uint8_t* bytes, std::uint32_t bit, std::uint32_t* block_ends) const;
  // Adds the DC differences of an MCU that was traced to `dc`. False if a sum is beyond kDcReach.
  bool add_dc(const std::uint8_t* bytes, std::uint32_t bit, const std::uint32_t* block_ends,
              Predictors& dc) const;

  struct Tables;

 private:
  std::unique_ptr<Tables> tables_;
};

}  // namespace headrace::jpeg
