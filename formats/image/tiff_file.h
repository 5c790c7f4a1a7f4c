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

  // T must be the type that libtiff gives the tag. 0 if it is missing and has no default.
  template <typename T = std::uint16_t>
  auto field(std::uint32_t tag) const -> decltype(+T()) {
    T value = 0;
    TIFFGetFieldDefaulted(handle(), tag, &value);
    return value;
  }
  TIFF* handle() const { return tiff_.get(); }
  Extent extent() const;

  // Fills `image`, which has the page's size, with the first samples of each pixel. Its type is the
  // smallest that holds them.
  void read_samples(const ImageView& image, BufferPool& pool);
  // 3 channels of uint8, by libtiff's own conversion.
  ImageView read_as_rgb(BufferPool& pool);

  // The last complaint about pixels that libtiff read all the same. Empty if there was none.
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
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};  // It points to the above.
};

}  // namespace headrace
