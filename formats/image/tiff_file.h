#pragma once

#include <tiffio.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "formats/memory_file.h"
#include "kernels/image/image_view.h"

namespace headrace {

// The tags and the samples of a TIFF's first page, through libtiff. It does not know what the
// samples mean. Its methods throw as `fail_in_codec` does.
class TiffFile {
 public:
  // The bytes must outlive it.
  explicit TiffFile(std::span<const std::uint8_t> bytes);

  // Returns a tag's value, or 0 if the tag is missing and has no default. T must be the type that
  // libtiff gives the tag.
  template <typename T = std::uint16_t>
  auto field(std::uint32_t tag) const -> decltype(+T()) {
    T value = 0;
    TIFFGetFieldDefaulted(handle(), tag, &value);
    return value;
  }
  TIFF* handle() const { return tiff_.get(); }
  Extent extent() const;

  // Fills `image`, which has the page's size, with as many samples of each pixel as it has
  // channels. Its dtype must be the smallest that holds a sample.
  void read_samples(const ImageView& image, BufferPool& pool);
  // Returns 3 channels of uint8, by libtiff's own conversion.
  ImageView read_as_rgb(BufferPool& pool);

  // libtiff's last warning about pixels that it still decoded. Empty if there was none.
  const char* warning() const { return warning_.data(); }

 private:
  using Message = std::array<char, 256>;

  [[noreturn]] void fail(std::string_view reason = "") const;
  void expect_every_piece() const;
  void read_piece(std::int64_t left, std::int64_t top, int plane, std::int64_t wanted,
                  std::byte* buffer);
  std::int64_t piece_bytes() const;
  std::int64_t library_bytes() const;

  MemoryFile file_;
  Message error_{"the file is truncated or damaged"};
  Message warning_{};
  // Declared last, since it points to the members above and must be closed before they go.
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace headrace
