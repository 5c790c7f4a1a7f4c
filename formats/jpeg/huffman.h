#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "formats/jpeg/bits.h"
#include "formats/jpeg/layout.h"

// Huffman decoding of a sequential JPEG scan. Each coefficient is stored as a code, which says how
// many zeros precede it and how many bits it has, and then those bits. A negative number starts
// with a 0 bit. So a table that is indexed by the code and the next bit can say all that is needed,
// and the number then takes one shift and one addition.
//
// For example, let the code 100 stand for no zeros and a number of 3 bits. Then `total_bits` is 6
// and `covers` is 1. The bits 100 101 are 37, and their `offset` of -32 gives the coefficient 5.
// The bits 100 010 are 34, and their `offset` of -39 gives -5.
namespace headrace::jpeg {

using Predictors = std::array<std::int16_t, 3>;  // Each component's last DC value.
using Block = std::int16_t[64];  // NOLINT(modernize-avoid-c-arrays): libjpeg's type, row by row.

// The lookup tables for one HuffmanTable, which must outlive this object.
class Codes {
 public:
  // A code and the bits of the number after it.
  struct Symbol {
    std::uint8_t total_bits = 0;
    // How many coefficients it stands for, zeros included, or kEndOfBlock or kInvalid. Those two
    // are so large that adding either one ends the loop over a block.
    std::uint8_t covers = 0;
    std::uint16_t offset = 0;  // Added to all its bits, this removes the code and applies the sign.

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
  // The bits that index `short_codes_`. They must hold a code and the bit after it, which tells the
  // sign, so longer codes go through `read_long`.
  static constexpr int kShortBits = 11;

  Symbol symbol_of(unsigned code, int length, bool is_negative) const;
  Symbol read_long(std::uint64_t bits) const;

  const HuffmanTable* table_;
  bool is_dc_;
  std::array<Symbol, 1 << kShortBits> short_codes_{};
  // For each length of code: the first such code, and the place of its symbol in the table.
  std::array<unsigned, 18> first_code_{};
  std::array<unsigned, 18> first_place_{};
};

// Decodes the blocks of a scan from unstuffed bytes. Each method starts at `bit`, and advances it
// past what it has read. The layout must outlive this object.
class BlockDecoder {
 public:
  explicit BlockDecoder(const Layout& layout);

  // False from the time that a block breaks the standard's rules. The other methods stay safe to
  // call, so one check after many calls is enough.
  bool is_valid() const { return is_valid_; }
  const Codes& dc_codes(const Component& component) const { return dc_[component.dc]; }

  // Reads a block's DC value, as the difference from that of the component's previous block.
  int read_dc(const Component& component, const std::uint8_t* bytes, std::uint64_t& bit);
  void skip_ac(const Component& component, const std::uint8_t* bytes, std::uint64_t& bit);
  // Reads one MCU and updates `dc`. It stores the coefficients in `blocks`, which must hold zeros,
  // or drops them if `blocks` is null.
  void read_mcu(const std::uint8_t* bytes, std::uint64_t& bit, Predictors& dc,
                Block* const* blocks);

 private:
  const Layout& layout_;
  std::vector<Codes> dc_;
  std::vector<Codes> ac_;
  bool is_valid_ = true;
};

}  // namespace headrace::jpeg
