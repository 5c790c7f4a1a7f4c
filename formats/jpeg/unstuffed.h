#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/buffer_pool.h"
#include "formats/jpeg/crop_index.h"

// Copies of a scan's bits without the stuffed zeros, which is what the Huffman decoders read. Each
// has kSlackBytes of unspecified bytes after its end.
namespace headrace::jpeg {

struct UnstuffedBytes {
  const std::uint8_t* data() const { return reinterpret_cast<const std::uint8_t*>(buffer.get()); }

  Buffer buffer{};
  std::int64_t size = 0;
};

// A whole scan, in which the marks are still to be found.
struct UnstuffedScan {
  // The MCUs from one restart to the next. They fill all of its bytes, though those of the last
  // interval may be followed by anything.
  struct Interval {
    std::uint32_t bit = 0;
    std::uint32_t end_bit = 0;
    std::int64_t mcu_count = 0;
  };

  // Nothing if the restart markers are not as they should be, or if the scan is too short for the
  // image.
  static std::optional<UnstuffedScan> of(const Layout& layout, BufferPool& pool);

  // Makes marks that count the bits of `bytes` count those of the file.
  void count_zeros_in(CropIndex& index, const Grid& grid) const;

  UnstuffedBytes bytes{};  // The restart markers are still in it.
  std::vector<Interval> intervals{};
  std::vector<std::uint32_t> zeros{};  // The place of each 0xff whose zero was removed.
};

// Some pieces of a scan whose marks are known, with a run for each.
struct Excerpt {
  // Nothing if the index does not fit the file.
  static std::optional<Excerpt> of(const Layout& layout, const CropIndex& index,
                                   std::span<const Piece> pieces, BufferPool& pool);

  UnstuffedBytes bytes{};
  std::vector<Run> runs{};  // Their blocks follow one another in the output.
};

}  // namespace headrace::jpeg
