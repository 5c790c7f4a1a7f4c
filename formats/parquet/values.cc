// The encodings of Encodings.md in the Parquet format.

#include "formats/parquet/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <protozero/varint.hpp>
#include <utility>

namespace headrace::parquet {
namespace {

constexpr std::int32_t kPlainDictionary = 2;
constexpr std::int32_t kDeltas = 5;
constexpr std::int32_t kDeltaLengths = 6;
constexpr std::int32_t kDeltaPrefixes = 7;
constexpr std::int32_t kRunLengthDictionary = 8;
constexpr std::int32_t kByteStreams = 9;

[[noreturn]] void refuse_values() { refuse_damage("the values of a page do not fit its header"); }

std::uint64_t take_varint(std::string_view& rest) try {
  const char* next = rest.data();
  const std::uint64_t value = protozero::decode_varint(&next, next + rest.size());
  rest.remove_prefix(next - rest.data());
  return value;
} catch (const protozero::exception&) {
  refuse_values();
}

// Number `index` of those that `bytes` hold in `bits` each, lowest bit first.
std::uint64_t unpack_bits(std::string_view bytes, std::int64_t index, int bits) {
  const std::size_t start = index * bits / 8;
  __uint128_t window = 0;
  if (start + sizeof(window) <= bytes.size()) {
    std::memcpy(&window, &bytes[start], sizeof(window));
  } else {
    bytes.copy(reinterpret_cast<char*>(&window), sizeof(window), start);
  }
  return (window >> index * bits % 8) & ((__uint128_t{1} << bits) - 1);
}

template <typename T>
void decode_runs(std::string_view rest, int bits, std::span<T> numbers) {
  while (!numbers.empty()) {
    const std::uint64_t header = take_varint(rest);
    const bool is_packed = (header & 1) != 0;
    const std::uint64_t length =
        std::min<std::uint64_t>(header >> 1, INT32_MAX) * (is_packed ? 8 : 1);
    const std::span<T> run = numbers.first(std::min<std::uint64_t>(length, numbers.size()));
    numbers = numbers.subspan(run.size());
    if (!is_packed) {
      std::ranges::fill(run,
                        static_cast<T>(unpack_bits(take_bytes(rest, (bits + 7) / 8), 0, bits)));
      continue;
    }
    // The padding of the last run may be left out.
    const std::string_view packed = take_bytes(rest, (std::ssize(run) * bits + 7) / 8);
    for (std::int64_t index = 0; T & number : run)
      number = static_cast<T>(unpack_bits(packed, index++, bits));
  }
}

// A first value, and then blocks of differences. A block has its least difference, and the widths
// of its miniblocks. Sums wrap around.
std::vector<std::uint64_t> take_deltas(std::string_view& rest, std::int64_t count,
                                       Allowance& allowance) {
  const std::uint64_t block_size = take_varint(rest);
  const std::uint64_t miniblocks = take_varint(rest);
  if (miniblocks == 0 || block_size > INT32_MAX || block_size < miniblocks ||
      block_size / miniblocks % 8 != 0 || std::cmp_not_equal(take_varint(rest), count))
    refuse_values();
  const auto miniblock_size = static_cast<std::int64_t>(block_size / miniblocks);
  allowance.take(count, sizeof(std::uint64_t));
  std::vector<std::uint64_t> numbers;
  numbers.reserve(count);
  numbers.push_back(protozero::decode_zigzag64(take_varint(rest)));
  while (std::ssize(numbers) < count) {
    const std::uint64_t least = protozero::decode_zigzag64(take_varint(rest));
    for (const char width : take_bytes(rest, static_cast<std::int64_t>(miniblocks))) {
      const std::int64_t wanted = std::min(miniblock_size, count - std::ssize(numbers));
      if (wanted == 0) break;
      const int bits = static_cast<std::uint8_t>(width);
      if (bits > 64) refuse_values();
      const std::string_view packed = take_bytes(
          rest,
          std::max((wanted * bits + 7) / 8, std::min(miniblock_size / 8 * bits, std::ssize(rest))));
      for (std::int64_t index = 0; index < wanted; ++index)
        numbers.push_back(numbers.back() + least + unpack_bits(packed, index, bits));
    }
  }
  return numbers;
}

void add_bytes(std::string_view bytes, Values& values) {
  if (values.width == 0) return values.views.push_back(bytes);
  if (std::ssize(bytes) != values.width) refuse_values();
  values.fixed += bytes;
}

void decode_plain(std::string_view page, std::int64_t count, Values& values) {
  if (values.type.physical == Physical::boolean) {
    const std::string_view packed = take_bytes(page, (count + 7) / 8);
    for (std::int64_t index = 0; index < count; ++index)
      values.fixed += static_cast<char>(unpack_bits(packed, index, 1));
  } else if (values.width > 0) {
    values.fixed += take_bytes(page, count * values.width);
  } else {
    for (; count > 0; --count) values.views.push_back(take_sized(page));
  }
}

void decode_indexes(std::string_view page, std::int64_t count, const Values* dictionary,
                    Allowance& allowance, Values& values) {
  const int bits = static_cast<std::uint8_t>(take_bytes(page, 1)[0]);
  if (dictionary == nullptr || bits > 32) refuse_values();
  allowance.take(count, sizeof(std::uint32_t));
  std::vector<std::uint32_t> indexes(count);
  decode_runs<std::uint32_t>(page, bits, indexes);
  if (std::ranges::max(indexes) >= dictionary->size()) refuse_values();
  const auto gather = [&]<typename T>(T /*zero*/) {
    values.fixed.resize(values.fixed.size() + count * sizeof(T));
    char* next = &values.fixed[values.fixed.size() - count * sizeof(T)];
    for (const std::uint32_t index : indexes)
      next = std::copy_n(&dictionary->fixed[index * sizeof(T)], sizeof(T), next);
  };
  if (values.width == 4) return gather(std::uint32_t{});
  if (values.width == 8) return gather(std::uint64_t{});
  for (const std::uint32_t index : indexes) add_bytes(dictionary->bytes(index), values);
}

// Each value is the start of the one before it, and then some bytes of its own.
void decode_prefixes(std::string_view page, std::int64_t count, Allowance& allowance,
                     Values& values) {
  const std::vector<std::uint64_t> shared = take_deltas(page, count, allowance);
  const std::vector<std::uint64_t> own = take_deltas(page, count, allowance);
  std::int64_t total = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    const std::int64_t length = std::int64_t{static_cast<std::uint32_t>(shared[index])} +
                                static_cast<std::uint32_t>(own[index]);
    allowance.take(length);
    total += length;
  }
  const auto joined = std::make_shared<std::string>();
  joined->reserve(total);  // So that it never moves.
  values.owners.push_back(joined);
  for (std::size_t index = 0, last = 0; index < shared.size(); ++index) {
    const std::size_t start = joined->size();
    if (static_cast<std::uint32_t>(shared[index]) > start - last) refuse_values();
    joined->append(*joined, std::exchange(last, start), static_cast<std::uint32_t>(shared[index]));
    joined->append(take_bytes(page, static_cast<std::uint32_t>(own[index])));
    add_bytes(std::string_view(*joined).substr(start), values);
  }
}

// The first bytes of all values, then their second bytes, and so on.
void decode_streams(std::string_view page, std::int64_t count, Values& values) {
  if (std::ssize(page) != count * values.width) refuse_values();
  for (std::int64_t index = 0; index < count; ++index) {
    for (std::int64_t byte = 0; byte < values.width; ++byte)
      values.fixed += page[byte * count + index];
  }
}

}  // namespace

void refuse_encoding(std::int32_t encoding) {
  constexpr std::array kNames = {
      "PLAIN",          "GROUP_VAR_INT",       "PLAIN_DICTIONARY",        "RLE",
      "BIT_PACKED",     "DELTA_BINARY_PACKED", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY",
      "RLE_DICTIONARY", "BYTE_STREAM_SPLIT"};
  throw SampleError(
      fmt::format("it uses the encoding {}, which is not supported there",
                  encoding < std::ssize(kNames) ? kNames.at(encoding) : std::to_string(encoding)));
}

std::string_view take_bytes(std::string_view& rest, std::int64_t size) {
  if (size < 0 || size > std::ssize(rest)) refuse_damage("a page ends too soon");
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

std::string_view take_sized(std::string_view& rest) {
  std::uint32_t size = 0;
  take_bytes(rest, sizeof(size)).copy(reinterpret_cast<char*>(&size), sizeof(size));
  return take_bytes(rest, size);
}

void decode_levels(std::string_view bytes, int most, std::span<std::uint8_t> levels) {
  decode_runs(bytes, std::bit_width(static_cast<unsigned>(most)), levels);
  if (!levels.empty() && std::cmp_greater(std::ranges::max(levels), most))
    refuse_damage("a level is out of range");
}

void Values::decode(std::int32_t encoding, std::string_view page, std::int64_t count,
                    const Values* dictionary, Allowance& allowance) {
  if (count == 0) return;
  allowance.take(count, width == 0 ? sizeof(std::string_view) : width);
  const bool has_bytes = type.physical == Physical::bytes || type.physical == Physical::fixed;
  if (encoding == kPlain) {
    decode_plain(page, count, *this);
  } else if (encoding == kPlainDictionary || encoding == kRunLengthDictionary) {
    decode_indexes(page, count, dictionary, allowance, *this);
  } else if (encoding == kRunLengths && type.physical == Physical::boolean) {
    fixed.resize(fixed.size() + count);
    decode_runs(take_sized(page), 1, std::span(fixed).last(count));
  } else if (encoding == kDeltas &&
             (type.physical == Physical::int32 || type.physical == Physical::int64)) {
    for (const std::uint64_t number : take_deltas(page, count, allowance))
      fixed.append(reinterpret_cast<const char*>(&number), width);
  } else if (encoding == kDeltaLengths && has_bytes) {
    for (const std::uint64_t length : take_deltas(page, count, allowance))
      add_bytes(take_bytes(page, static_cast<std::uint32_t>(length)), *this);
  } else if (encoding == kDeltaPrefixes && has_bytes) {
    decode_prefixes(page, count, allowance, *this);
  } else if (encoding == kByteStreams && width > 1) {
    decode_streams(page, count, *this);
  } else {
    refuse_encoding(encoding);
  }
}

}  // namespace headrace::parquet
