#pragma once

#include <functional>
#include <optional>
#include <span>

#include "formats/parquet/pages.h"

// Reads one large value, such as an image, without the rest of its page.
//
// In a page that is not compressed, the value simply lies there. In Snappy, a page is a row of
// literals, which stand as they are, and of copies of earlier output. An image does not compress,
// so it is nearly all literals, and its few copies reach only a little way back:
//
//   stored     [literal ........][copy][literal ..........][copy][literal .......]
//   output     ......:..........|..........................................|......
//                    the slice  the value
//
// The slice starts at the earliest byte that a copy in it needs, and can be unpacked by itself.
// Snappy's library unpacks only whole pages, so this file reads that format.
namespace headrace::parquet {

struct Slice {
  bool is_plain() const { return skipped == 0 && first_literal == size; }
  // `bytes` are those of `stored`, and `value` has `size`.
  void unpack(std::string_view bytes, std::span<char> value) const;

  void write(RowWriter& out) const;
  static Slice read(RowReader& in);

  ByteRange stored{};
  std::int64_t first_literal = 0;  // It starts within a literal, of which this many bytes are left.
  std::int64_t skipped = 0;        // The output before the value.
  std::int64_t size = 0;
};

// Whether the rows of this chunk are worth reading one by one, and can be.
bool suits_slices(const Column& leaf, const Chunk& chunk);

// Reads such a chunk, and gives each row's slice. A row has none if it is null, or if its encoding
// or its copies tie it to the rest of the page.
void find_slices(const ByteSource& file, const Column& leaf, const Chunk& chunk,
                 const std::function<void(const std::optional<Slice>&)>& take);

}  // namespace headrace::parquet
