#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "formats/image/image_decoder.h"

// What the decoders of the single formats share.
namespace headrace {

// Pixels as a file holds them, less any alpha.
struct StoredPixels {
  using Palette = std::vector<std::array<std::uint8_t, 3>>;

  ImageView view{};   // 1 or 3 channels of uint8 or uint16.
  Palette palette{};  // If set, the one uint8 channel indexes it. Indices past it are black.
};

// For grey values from 0 to `largest`, which is at most 255.
StoredPixels::Palette grey_ramp(int largest);

// Spreads samples of 1, 2, 4 or 8 bits, the first in the high bits, over bytes.
void unpack_bits(const std::uint8_t* packed, int bits, std::span<std::uint8_t> samples);

inline std::string_view as_text(std::span<const std::uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Converts what a subclass decodes to the pixels that the options ask for.
class FileDecoder : public ImageDecoder {
 public:
  // Call it once, before all else. It is not the constructor, so that the destructor runs if it
  // throws.
  void open(std::span<const std::uint8_t> file, const DecodeOptions& options);

  Extent extent() const final { return extent_; }
  DType dtype() const final { return options_.dtype; }
  ImageView read(Region region, BufferPool& pool) final;

 protected:
  // `format` is a literal such as "PNG".
  explicit FileDecoder(const char* format) : format_(format) {}

  // Returns the width and the height.
  virtual Extent read_header(std::span<const std::uint8_t> file) = 0;
  // All memory that grows with the file is taken from `pool`, or reserved there before a library
  // allocates it. The pool may throw, so it is never called from within a library.
  virtual StoredPixels read_stored(Region region, BufferPool& pool) = 0;

  const DecodeOptions& options() const { return options_; }
  [[noreturn]] void fail(std::string_view reason) const;
  // Of a fault that Pillow reads past. Under `strict`, `read` fails with the first. It does not
  // throw, so a library's callback may call it.
  void note_damage(const char* reason);

 private:
  const char* format_;
  std::array<char, 256> damage_{};
  DecodeOptions options_;
  Extent extent_;
};

std::unique_ptr<FileDecoder> make_bmp_decoder();
std::unique_ptr<FileDecoder> make_gif_decoder();
std::unique_ptr<FileDecoder> make_jpeg_decoder();
std::unique_ptr<FileDecoder> make_png_decoder();
std::unique_ptr<FileDecoder> make_pnm_decoder();
std::unique_ptr<FileDecoder> make_tiff_decoder();
std::unique_ptr<FileDecoder> make_webp_decoder();

}  // namespace headrace
