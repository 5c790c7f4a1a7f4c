#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "operators/jpeg/bits.h"
#include "operators/jpeg/layout.h"

namespace headrace::jpeg {

// The codes of one table, which must outlive it.
class Codes {
 public:
  // A code and the bits of the number after it.
  struct Symbol {
    std::uint8_t total_bits = 0;
    // DC: the number's size. AC: how many coefficients it covers, or kEndOfBlock. Else kInvalid.
    std::uint8_t value = 0;
  };
  static constexpr int kEndOfBlock = 96;
  static constexpr int kInvalid = 192;

  Codes(const HuffmanTable& table, bool is_dc);

  // The symbol at the top of `bits`.
  Symbol read(std::uint64_t bits) const {
    const Symbol symbol = short_codes_[bits >> (64 - kShortBits)];
    return symbol.total_bits != 0 ? symbol : read_long(bits);
  }
  void write_dc(int difference, BitWriter& out) const;

 private:
  static constexpr int kShortBits = 10;

  Symbol symbol_at(std::size_t place, int code_bits) const;
  Symbol read_long(std::uint64_t bits) const;

  const HuffmanTable* table_;
  bool is_dc_;
  std::array<Symbol, 1 << kShortBits> short_codes_{};
  // By length: the first code, and its symbol's place.
  std::array<unsigned, 18> first_code_{};
  std::array<unsigned, 18> first_place_{};
};

// Steps through the blocks of a scan without decoding them.
class BlockReader {
 public:
  explicit BlockReader(const Layout& layout);

  // Stays false once a block has broken the standard's rules. Its methods remain safe to call.
  bool is_valid() const { return is_valid_; }
  const Codes& dc_codes(const Component& component) const { return dc_[component.dc]; }

  // Both take unstuffed bytes, and move `bit` on. This returns the difference from the last block.
  int read_dc(const Component& component, const std::uint8_t* bytes, std::uint64_t& bit);
  void skip_ac(const Component& component, const std::uint8_t* bytes, std::uint64_t& bit);

 private:
  std::vector<Codes> dc_;
  std::vector<Codes> ac_;
  bool is_valid_ = true;
};

}  // namespace headrace::jpeg
