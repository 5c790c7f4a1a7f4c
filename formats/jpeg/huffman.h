#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "formats/jpeg/bits.h"
#include "formats/jpeg/layout.h"

namespace headrace::jpeg {

using Predictors = std::array<std::int16_t, 3>;  // Each component's last DC value.
using Block = std::int16_t[64];  // NOLINT(modernize-avoid-c-arrays): libjpeg's type, row by row.

// The codes of one table, which must outlive it.
class Codes {
 public:
  // A code and the bits of the number after it.
  struct Symbol {
    std::uint8_t total_bits = 0;
    std::uint8_t covers = 0;   // A count of coefficients, or kEndOfBlock, or kInvalid.
    std::uint16_t offset = 0;  // Takes the code away, and gives the number its sign.

    std::int16_t number(std::uint64_t bits) const {
      return static_cast<std::int16_t>((bits >> (-total_bits & 63)) + offset);
    }
  };
  static constexpr int kEndOfBlock = 96;
  static constexpr int kInvalid = 192;

  Codes(const HuffmanTable& table, bool is_dc);

  // The symbol at the top of `bits`.
  Symbol read(std::uint64_t bits) const {
    const Symbol& symbol = short_codes_[bits >> (64 - kShortBits)];
    if (symbol.total_bits == 0) [[unlikely]]
      return read_long(bits);
    return symbol;
  }
  void write_dc(int difference, BitWriter& out) const;

 private:
  static constexpr int kShortBits = 11;  // Of a code and the bit after it, which tells the sign.

  Symbol symbol_of(unsigned code, int length, bool is_negative) const;
  Symbol read_long(std::uint64_t bits) const;

  const HuffmanTable* table_;
  bool is_dc_;
  std::array<Symbol, 1 << kShortBits> short_codes_{};
  // By length: the first code, and its symbol's place.
  std::array<unsigned, 18> first_code_{};
  std::array<unsigned, 18> first_place_{};
};

// Reads the blocks of a scan from unstuffed bytes, and moves `bit` on. The layout must outlive it.
class BlockDecoder {
 public:
  explicit BlockDecoder(const Layout& layout);

  // Stays false once a block has broken the standard's rules. Its methods remain safe to call.
  bool is_valid() const { return is_valid_; }
  const Codes& dc_codes(const Component& component) const { return dc_[component.dc]; }

  // Returns the difference from the last block.
  int read_dc(const Component& component, const std::uint8_t* bytes, std::uint64_t& bit);
  void skip_ac(const Component& component, const std::uint8_t* bytes, std::uint64_t& bit);
  // Fills `blocks`, which hold zeros, unless that is null.
  void read_mcu(const std::uint8_t* bytes, std::uint64_t& bit, Predictors& dc,
                Block* const* blocks);

 private:
  const Layout& layout_;
  std::vector<Codes> dc_;
  std::vector<Codes> ac_;
  bool is_valid_ = true;
};

}  // namespace headrace::jpeg
