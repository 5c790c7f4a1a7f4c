#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/dtype.h"
#include "formats/records/archive_input.h"

// Files that hold tokens as plain integers. All of these throw FileError for a bad one.
namespace headrace {

// A run of a file's tokens.
struct Document {
  std::int64_t first = 0;
  std::int64_t length = 0;
};
using VisitDocument = std::function<void(Document)>;

struct TokenLayout {
  // Of a `.npy` file, or of a file with llm.c's header. Nothing for a file without a header.
  static std::optional<TokenLayout> from_header(const ByteSource& file);
  static TokenLayout of_plain_file(const ByteSource& file, DType dtype);

  DType dtype = DType::uint16;
  std::int64_t data_offset = 0;
  std::int64_t token_count = 0;
  std::int64_t row_length = 0;  // Of an array with two axes, or 0.
};

// Each ends with `last_token`, if that is given. Otherwise each row is one, or else the whole file.
void find_documents(const ByteSource& file, const TokenLayout& layout,
                    std::optional<std::int64_t> last_token, const VisitDocument& visit);

// Megatron's `.idx`. It must account for every byte of its `.bin`.
DType megatron_dtype(const ByteSource& index);
void read_megatron_index(const ByteSource& index, std::int64_t bin_bytes,
                         const VisitDocument& visit);
// For documents of these sizes. `dtype` is uint16 or int32.
std::string make_megatron_index(DType dtype, std::span<const std::int64_t> document_bytes);

// `bytes` hold one integer of `dtype` for each of `tokens`, at any alignment.
void widen_tokens(DType dtype, std::string_view bytes, std::span<std::int64_t> tokens);

}  // namespace headrace
