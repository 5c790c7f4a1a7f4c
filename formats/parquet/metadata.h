#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/records/archive_input.h"

// What a Parquet file says about itself. A file is a row of row groups. Each has a chunk for every
// leaf of the schema, and a chunk is a row of pages. The footer says where the chunks lie.
//
// Everything in this folder throws SampleError for a file that is damaged, or that uses something
// which is not supported. The enums have the numbers of the format's parquet.thrift.
namespace headrace::parquet {

enum class Physical : std::uint8_t { boolean, int32, int64, int96, float32, float64, bytes, fixed };
enum class Repetition : std::uint8_t { required, optional, repeated };
// The annotations that change a value. Times and dates stay the integers that they are stored as.
enum class Logical : std::uint8_t { none, text, list, map, decimal, integer, float16 };

struct ValueType {
  Physical physical = Physical::int32;
  Logical logical = Logical::none;
  std::int32_t fixed_bytes = 0;
  std::int32_t bits = 0;  // Of a logical integer.
  bool is_signed = true;
  std::int32_t scale = 0;  // Of a decimal.

  // What a decoded value takes, or 0 if that varies.
  std::int64_t width() const;
};

// The schema is a tree, which the footer lists in preorder.
struct SchemaElement {
  std::string name{};
  Repetition repetition = Repetition::required;
  std::int32_t child_count = 0;
  bool is_leaf = false;
  ValueType type{};
};

struct ByteRange {
  std::int64_t offset = 0;
  std::int64_t size = 0;
};

struct Chunk {
  std::int32_t codec = 0;
  ByteRange pages{};
  std::int64_t value_count = 0;  // With the nulls and the empty lists.
  std::int64_t unpacked_bytes = 0;
  ByteRange offset_index{};  // Empty if it has none.
};

struct RowGroup {
  std::int64_t row_count = 0;
  std::vector<Chunk> chunks{};
};

struct Footer {
  static Footer read(const ByteSource& file);

  std::vector<SchemaElement> schema{};
  std::vector<RowGroup> groups{};  // Without the empty ones.
  std::string hugging_face{};      // The JSON in which `datasets` describes the columns.
};

struct PageHeader {
  enum class Kind : std::uint8_t { data, index, dictionary, data_v2 };

  // Nothing if `bytes` end before the header does.
  static std::optional<PageHeader> parse(std::string_view bytes);
  bool has_rows() const { return kind == Kind::data || kind == Kind::data_v2; }

  std::int64_t header_bytes = 0;
  Kind kind = Kind::index;
  std::int32_t unpacked_bytes = 0;
  std::int32_t stored_bytes = 0;
  std::optional<std::uint32_t> checksum{};
  std::int32_t value_count = 0;
  std::int32_t encoding = 0;
  // Only in version 1.
  std::int32_t definition_encoding = 0;
  std::int32_t repetition_encoding = 0;
  // Only in version 2, whose levels are never compressed.
  std::int32_t row_count = 0;
  std::int32_t definition_bytes = 0;
  std::int32_t repetition_bytes = 0;
  bool is_compressed = true;
};

// A data page that starts a row.
struct PageStart {
  std::int64_t offset = 0;
  std::int64_t row = 0;  // In its row group.
};

std::vector<PageStart> parse_offset_index(std::string_view bytes);

[[noreturn]] void refuse_damage(std::string_view what);

}  // namespace headrace::parquet
