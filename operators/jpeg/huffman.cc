#include "operators/jpeg/huffman.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace headrace::jpeg {

Codes::Codes(const HuffmanTable& table, bool is_dc) : table_(&table), is_dc_(is_dc) {
  for (int length = 1; length <= 16; ++length) {
    const unsigned count = table.counts[length - 1];
    first_code_[length + 1] = (first_code_[length] + count) << 1;
    first_place_[length + 1] = first_place_[length] + count;
    for (unsigned index = 0; length <= kShortBits && index < count; ++index) {
      const int spare = kShortBits - length;
      std::fill_n(short_codes_.begin() + ((first_code_[length] + index) << spare), 1 << spare,
                  symbol_at(first_place_[length] + index, length));
    }
  }
}

Codes::Symbol Codes::symbol_at(std::size_t place, int code_bits) const {
  const int size = table_->symbols[place] & 15;
  const int zeros = table_->symbols[place] >> 4;
  if (size > (is_dc_ ? kLargestDcSize : kLargestAcSize)) return {1, kInvalid};
  int value = is_dc_ ? size : zeros + 1;
  if (!is_dc_ && size == 0 && zeros < 15) value = zeros == 0 ? kEndOfBlock : kInvalid;
  return {static_cast<std::uint8_t>(code_bits + size), static_cast<std::uint8_t>(value)};
}

Codes::Symbol Codes::read_long(std::uint64_t bits) const {
  for (int length = kShortBits + 1; length <= 16; ++length) {
    const std::uint64_t index = (bits >> (64 - length)) - first_code_[length];
    if (index < table_->counts[length - 1]) return symbol_at(first_place_[length] + index, length);
  }
  return {1, kInvalid};
}

void Codes::write_dc(int difference, BitWriter& out) const {
  const auto size = static_cast<unsigned>(std::bit_width<unsigned>(std::abs(difference)));
  const auto place =
      static_cast<unsigned>(std::ranges::find(table_->symbols, size) - table_->symbols.begin());
  unsigned length = 1;
  while (first_place_[length + 1] <= place) ++length;
  const unsigned number = (difference < 0 ? difference - 1 : difference) & ((1U << size) - 1);
  out.put((first_code_[length] + place - first_place_[length]) << size | number, length + size);
}

BlockReader::BlockReader(const Layout& layout) {
  dc_.reserve(layout.dc_tables.size());
  ac_.reserve(layout.ac_tables.size());
  for (const HuffmanTable& table : layout.dc_tables) dc_.emplace_back(table, true);
  for (const HuffmanTable& table : layout.ac_tables) ac_.emplace_back(table, false);
}

int BlockReader::read_dc(const Component& component, const std::uint8_t* bytes,
                         std::uint64_t& bit) {
  const std::uint64_t bits = peek(bytes, bit);
  const auto [total_bits, size] = dc_[component.dc].read(bits);
  bit += total_bits;
  if (size == Codes::kInvalid) is_valid_ = false;
  if (size == Codes::kInvalid || size == 0) return 0;
  const int mask = (1 << size) - 1;
  const int number = static_cast<int>(bits >> (64 - total_bits)) & mask;
  return number > mask / 2 ? number : number - mask;
}

void BlockReader::skip_ac(const Component& component, const std::uint8_t* bytes,
                          std::uint64_t& bit) {
  const Codes& codes = ac_[component.ac];
  std::uint64_t at = bit;
  int covered = 1;
  while (covered < 64) {
    // One load holds two symbols.
    const std::uint64_t bits = peek(bytes, at);
    const Codes::Symbol first = codes.read(bits);
    at += first.total_bits;
    covered += first.value;
    if (covered >= 64) break;
    const Codes::Symbol second = codes.read(bits << first.total_bits);
    at += second.total_bits;
    covered += second.value;
  }
  bit = at;
  if (covered != 64 && (covered <= Codes::kEndOfBlock || covered > Codes::kInvalid))
    is_valid_ = false;
}

}  // namespace headrace::jpeg
