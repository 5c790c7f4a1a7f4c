// Megatron's index is `MMIDIDX`, two zero bytes, the version 1 in 8 bytes, a byte for the dtype,
// and the counts of sequences and of document bounds in 8 bytes each. Then come three arrays: each
// sequence's length as int32, its offset in bytes as int64, and the sequence at which each document
// starts as int64, with one more for the end.

#include "formats/records/token_files.h"

#include <fmt/format.h>

#include <array>
#include <cstring>
#include <vector>

#include "core/file.h"
#include "formats/records/buffered_source.h"
#include "formats/records/npy.h"

namespace headrace {
namespace {

constexpr std::string_view kMegatronStart("MMIDIDX\0\0\1\0\0\0\0\0\0\0", 17);
constexpr std::int64_t kMegatronHeaderBytes = 34;
// By Megatron's numbers, from 1.
constexpr std::array kMegatronDtypes = {DType::uint8,   DType::int8,  DType::int16,
                                        DType::int32,   DType::int64, DType::float64,
                                        DType::float32, DType::uint16};
constexpr std::int64_t kScannedTokens = 1 << 20;

template <typename T>
T number_in(BufferedSource& source, std::int64_t offset) {
  T number{};
  std::memcpy(&number, source.view(offset, sizeof(T)).data(), sizeof(T));
  return number;
}

template <typename T>
void append_number(T number, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

DType checked_token_dtype(const ByteSource& file, DType dtype) {
  if (is_float(dtype) || dtype == DType::boolean)
    throw FileError(file.name, fmt::format("holds {}, and tokens are integers", name_of(dtype)));
  return dtype;
}

TokenLayout layout_of_array(const ByteSource& file, std::string_view head) {
  const NpyLayout array = NpyLayout::parse(head, file.size);
  const int rank = array.shape.rank();
  if (rank < 1 || rank > 2 || array.is_big_endian || (rank == 2 && array.is_column_major))
    throw FileError(file.name, "needs one axis or two, in C order and little-endian");
  return {checked_token_dtype(file, array.dtype), array.data_offset, array.shape.elements(),
          rank == 2 ? array.shape[1] : 0};
}

}  // namespace

std::optional<TokenLayout> TokenLayout::from_header(const ByteSource& file) {
  // llm.c starts a file with 256 int32s: a number for the tokenizer's kind, a version and the
  // count.
  constexpr std::int64_t kLlmHeaderBytes = 1024;
  constexpr std::int32_t kLlmUint16 = 20240520;
  constexpr std::int32_t kLlmUint32 = 20240801;
  std::string head(std::min(file.size, kLlmHeaderBytes), '\0');
  if (!head.empty()) file.read(0, std::as_writable_bytes(std::span(head)));
  std::array<std::int32_t, 3> start{};
  head.copy(reinterpret_cast<char*>(start.data()), sizeof(start));
  std::optional<TokenLayout> layout;
  if (head.starts_with("\x93NUMPY")) layout = layout_of_array(file, head);
  if (start[0] == kLlmUint16 || start[0] == kLlmUint32)
    layout = {start[0] == kLlmUint16 ? DType::uint16 : DType::uint32, kLlmHeaderBytes, start[2]};
  if (layout && layout->data_offset + layout->token_count * size_of(layout->dtype) != file.size)
    throw FileError(file.name, fmt::format("does not hold the {} tokens that its header counts",
                                           layout->token_count));
  return layout;
}

TokenLayout TokenLayout::of_plain_file(const ByteSource& file, DType dtype) {
  if (file.size % size_of(dtype) != 0)
    throw FileError(file.name, fmt::format("has {} bytes, which is no whole number of {}",
                                           file.size, name_of(dtype)));
  return {checked_token_dtype(file, dtype), 0, file.size / size_of(dtype)};
}

void find_documents(const ByteSource& file, const TokenLayout& layout,
                    std::optional<std::int64_t> last_token, const VisitDocument& visit) {
  std::int64_t first = 0;
  const auto end_at = [&](std::int64_t end) {
    visit({first, end - first});
    first = end;
  };
  BufferedSource source(file);
  std::vector<std::int64_t> tokens;
  const std::int64_t width = size_of(layout.dtype);
  for (std::int64_t next = 0; last_token && next < layout.token_count;) {
    tokens.resize(std::min(kScannedTokens, layout.token_count - next));
    widen_tokens(layout.dtype,
                 source.view(layout.data_offset + next * width, std::ssize(tokens) * width),
                 tokens);
    for (const std::int64_t token : tokens) {
      ++next;
      if (token == *last_token) end_at(next);
    }
  }
  while (first < layout.token_count)
    end_at(layout.row_length > 0 && !last_token ? first + layout.row_length : layout.token_count);
}

DType megatron_dtype(const ByteSource& index) {
  BufferedSource source(index, kMegatronHeaderBytes);
  if (index.size < kMegatronHeaderBytes || source.view(0, kMegatronStart.size()) != kMegatronStart)
    throw FileError(index.name, "is not an index of Megatron's, in its version 1");
  const auto code = number_in<std::uint8_t>(source, kMegatronStart.size());
  if (code < 1 || code > kMegatronDtypes.size())
    throw FileError(index.name, "names no known dtype");
  return checked_token_dtype(index, kMegatronDtypes.at(code - 1));
}

void read_megatron_index(const ByteSource& index, std::int64_t bin_bytes,
                         const VisitDocument& visit) {
  const std::int64_t width = size_of(megatron_dtype(index));
  // One for each array, since they are read side by side.
  BufferedSource lengths(index);
  BufferedSource offsets(index);
  BufferedSource bounds(index);
  const auto sequences = number_in<std::int64_t>(lengths, kMegatronHeaderBytes - 16);
  const auto bound_count = number_in<std::int64_t>(lengths, kMegatronHeaderBytes - 8);
  if (sequences < 0 || sequences > index.size / 12 || bound_count < 0 ||
      bound_count > (index.size - kMegatronHeaderBytes - 12 * sequences) / 8)
    throw FileError(index.name, "is cut short");
  std::int64_t sequence = 0;
  std::int64_t token = 0;
  const auto add_up_to = [&](std::int64_t end) {
    if (end < sequence || end > sequences)
      throw FileError(index.name, "has documents out of order");
    const std::int64_t first = token;
    for (; sequence < end; ++sequence) {
      const auto length = number_in<std::int32_t>(lengths, kMegatronHeaderBytes + 4 * sequence);
      const auto offset =
          number_in<std::int64_t>(offsets, kMegatronHeaderBytes + 4 * sequences + 8 * sequence);
      if (length < 0 || offset != token * width || offset > bin_bytes)
        throw FileError(index.name, fmt::format("does not fit its .bin at sequence {}", sequence));
      token += length;
    }
    visit({first, token - first});
  };
  for (std::int64_t bound = 0; bound < bound_count; ++bound) {
    index.cancellation.check();
    const auto end =
        number_in<std::int64_t>(bounds, kMegatronHeaderBytes + 12 * sequences + 8 * bound);
    if (bound > 0 || end > 0) add_up_to(end);
  }
  // Some writers never end a document.
  while (sequence < sequences) add_up_to(sequence + 1);
  if (token * width != bin_bytes) {
    throw FileError(index.name, fmt::format("counts {} bytes of tokens, but its .bin has {}",
                                            token * width, bin_bytes));
  }
}

std::string make_megatron_index(DType dtype, std::span<const std::int64_t> document_bytes) {
  std::string index(kMegatronStart);
  append_number<std::uint8_t>(
      std::ranges::find(kMegatronDtypes, dtype) - kMegatronDtypes.begin() + 1, index);
  append_number<std::int64_t>(std::ssize(document_bytes), index);
  append_number<std::int64_t>(std::ssize(document_bytes) + 1, index);
  for (const std::int64_t bytes : document_bytes)
    append_number<std::int32_t>(bytes / size_of(dtype), index);
  for (std::int64_t offset = 0; const std::int64_t bytes : document_bytes) {
    append_number(offset, index);
    offset += bytes;
  }
  for (std::int64_t bound = 0; bound <= std::ssize(document_bytes); ++bound)
    append_number(bound, index);
  return index;
}

void widen_tokens(DType dtype, std::string_view bytes, std::span<std::int64_t> tokens) {
  visit_dtype(dtype, [&]<typename T>(T token) {
    if constexpr (std::is_integral_v<T>) {
      for (std::size_t index = 0; index < tokens.size(); ++index) {
        std::memcpy(&token, bytes.data() + index * sizeof(T), sizeof(T));
        tokens[index] = static_cast<std::int64_t>(+token);
      }
    }
  });
}

}  // namespace headrace
