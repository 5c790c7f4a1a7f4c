#include "formats/jpeg/huffman.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace headrace::jpeg {
namespace {

constexpr Codes::Symbol kInvalidSymbol = {1, Codes::kInvalid};

// Where in a block a symbol's number goes, by the count of coefficients covered so far. The end of
// a block lands past 64, and writes its zero to the last place, so it needs no branch of its own.
constexpr auto kPlaces = [] {
  std::array<std::uint8_t, 64 + Codes::kInvalid> places{};
  places.fill(63);
  std::ranges::copy(kZigzag, places.begin() + 1);
  return places;
}();

// A place in the scan, with the next 64 bits already loaded. No symbol can be read before the
// length of the previous one is known. `advance` loads from an address that does not depend on that
// length, so the load does not add to the wait.
struct Cursor {
  Cursor(const std::uint8_t* bytes, std::uint64_t at)
      : bytes(bytes), at(at), bits(peek(bytes, at)) {}

  // `count` is at most 56.
  void advance(unsigned count) {
    bits = bits << count | peek(bytes + 7, at) >> (56 - count);
    at += count;
  }

  const std::uint8_t* bytes;
  std::uint64_t at;
  std::uint64_t bits;
};

// Reads the AC coefficients of a block, two symbols for each refill. With `Stores` it writes them
// to `block`, along with the DC coefficient `value`. Returns whether the block ended as it should.
template <bool Stores>
[[gnu::always_inline]] inline bool read_ac(const Codes& codes, Cursor& in, std::int16_t* block,
                                           std::int16_t value) {
  std::size_t covered = 1;
  std::size_t place = 0;
  const auto read = [&](std::uint64_t bits) {
    const Codes::Symbol symbol = codes.read(bits);
    covered += symbol.covers;
    if constexpr (Stores) {
      // Each coefficient is stored one symbol late. On some machines a load waits until the
      // addresses of all earlier stores are known, which would hold up the next lookup.
      block[place] = value;
      place = kPlaces[covered];
      value = symbol.number(bits);
    }
    return symbol.total_bits;
  };
  while (covered < 64) {
    const unsigned first = read(in.bits);
    if (covered >= 64) {
      in.advance(first);
      break;
    }
    in.advance(first + read(in.bits << first));
  }
  if constexpr (Stores) block[place] = value;
  return covered == 64 || (covered > Codes::kEndOfBlock && covered <= Codes::kInvalid);
}

[[gnu::always_inline]] inline bool read_blocks(const Layout& layout, const Codes* dc_codes,
                                               const Codes* ac_codes, const std::uint8_t* bytes,
                                               std::uint64_t& bit, std::int16_t* dc,
                                               Block* const* blocks) {
  Cursor in(bytes, bit);
  for (const Component& component : layout.components) {
    const Codes& codes = ac_codes[component.ac];
    for (int left = component.columns * component.rows; left > 0; --left) {
      const Codes::Symbol symbol = dc_codes[component.dc].read(in.bits);
      *dc = static_cast<std::int16_t>(*dc + symbol.number(in.bits));
      // DC values must stay in this range, so that the difference of any two fits 11 bits. Splicing
      // can then write a code for it.
      if (symbol.covers == Codes::kInvalid || *dc < -1024 || *dc > 1023) return false;
      in.advance(symbol.total_bits);
      const bool is_valid = blocks == nullptr ? read_ac<false>(codes, in, nullptr, 0)
                                              : read_ac<true>(codes, in, **blocks++, *dc);
      if (!is_valid) return false;
    }
    ++dc;
  }
  bit = in.at;
  return true;
}

#ifdef __x86_64__
[[gnu::target("bmi2")]] bool read_blocks_with_bmi2(auto&&... arguments) {
  return read_blocks(arguments...);
}
#endif

// Picks the version for this processor by hand. `target_clones` would crash a fuzzer, since its
// resolver runs before the instrumentation is set up.
bool read_blocks_fastest(auto&&... arguments) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi2")) return read_blocks_with_bmi2(arguments...);
#endif
  return read_blocks(arguments...);
}

}  // namespace

Codes::Codes(const HuffmanTable& table, bool is_dc) : table_(&table), is_dc_(is_dc) {
  for (int length = 1; length <= 16; ++length) {
    const unsigned count = table.counts[length - 1];
    first_code_[length + 1] = (first_code_[length] + count) << 1;
    first_place_[length + 1] = first_place_[length] + count;
    if (length >= kShortBits) continue;
    const int spare = kShortBits - length - 1;
    for (unsigned bits = 2 * first_code_[length]; bits < first_code_[length + 1]; ++bits) {
      std::fill_n(short_codes_.begin() + (bits << spare), 1 << spare,
                  symbol_of(bits / 2, length, bits % 2 == 0));
    }
  }
}

Codes::Symbol Codes::symbol_of(unsigned code, int length, bool is_negative) const {
  const std::size_t place = first_place_[length] + code - first_code_[length];
  const int size = table_->symbols[place] & 15;
  const int zeros = table_->symbols[place] >> 4;
  if (size > (is_dc_ ? kLargestDcSize : kLargestAcSize) || place >= table_->own_count ||
      (size == 0 && zeros % 15 != 0)) {
    return kInvalidSymbol;
  }
  const bool ends = !is_dc_ && size == 0 && zeros == 0;
  return {static_cast<std::uint8_t>(length + size),
          static_cast<std::uint8_t>(ends ? kEndOfBlock : zeros + 1),
          static_cast<std::uint16_t>(-(code << size) - (is_negative ? (1U << size) - 1 : 0))};
}

Codes::Symbol Codes::read_long(std::uint64_t bits) const {
  for (int length = kShortBits; length <= 16; ++length) {
    const auto code = static_cast<unsigned>(bits >> (64 - length));
    if (code - first_code_[length] < table_->counts[length - 1])
      return symbol_of(code, length, (bits >> (63 - length)) % 2 == 0);
  }
  return kInvalidSymbol;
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

BlockDecoder::BlockDecoder(const Layout& layout) : layout_(layout) {
  dc_.reserve(layout.dc_tables.size());
  ac_.reserve(layout.ac_tables.size());
  for (const HuffmanTable& table : layout.dc_tables) dc_.emplace_back(table, true);
  for (const HuffmanTable& table : layout.ac_tables) ac_.emplace_back(table, false);
}

int BlockDecoder::read_dc(const Component& component, const std::uint8_t* bytes,
                          std::uint64_t& bit) {
  const std::uint64_t bits = peek(bytes, bit);
  const Codes::Symbol symbol = dc_[component.dc].read(bits);
  bit += symbol.total_bits;
  if (symbol.covers == Codes::kInvalid) is_valid_ = false;
  return symbol.number(bits);
}

void BlockDecoder::skip_ac(const Component& component, const std::uint8_t* bytes,
                           std::uint64_t& bit) {
  Cursor in(bytes, bit);
  if (!read_ac<false>(ac_[component.ac], in, nullptr, 0)) is_valid_ = false;
  bit = in.at;
}

void BlockDecoder::read_mcu(const std::uint8_t* bytes, std::uint64_t& bit, Predictors& dc,
                            Block* const* blocks) {
  if (!read_blocks_fastest(layout_, dc_.data(), ac_.data(), bytes, bit, dc.data(), blocks))
    is_valid_ = false;
}

}  // namespace headrace::jpeg
