#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "formats/image/image_decoder.h"

// What the decoders of all the image formats share.
namespace headrace {

// Pixels as a file holds them, but without any alpha.
struct StoredPixels {
  using Palette = std::vector<std::array<std::uint8_t, 3>>;

  ImageView view{};  // 1 or 3 channels of uint8 or uint16.
  // If not empty, `view` holds uint8 indices into it. Indices past its end are black.
  Palette palette{};
};

// A palette that spreads the values from 0 to `largest` over black to white. `largest` is at most
// 255.
StoredPixels::Palette grey_ramp(int largest);

// Unpacks values of 1, 2, 4 or 8 bits into a byte each. A packed byte has its first value in the
// high bits.
void unpack_bits(const std::uint8_t* packed, int bits, std::span<std::uint8_t> samples);

inline std::string_view as_text(std::span<const std::uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Converts what a subclass decodes to the pixels that the options ask for.
class FileDecoder : public ImageDecoder {
 public:
  // Reads the header. Call it once, before anything else. It is apart from the constructor so that
  // a subclass's destructor still frees its library's state if this throws.
  void open(std::span<const std::uint8_t> file, const DecodeOptions& options);

  Extent extent() const final { return extent_; }
  DType dtype() const final { return options_.dtype; }
  ImageView read(Region region, BufferPool& pool) final;

 protected:
  // `format` is a literal such as "PNG".
  explicit FileDecoder(const char* format) : format_(format) {}

  // Returns the width and the height.
  virtual Extent read_header(std::span<const std::uint8_t> file) = 0;
  // Decodes `region`. All memory that grows with the file must be taken from `pool`, or be reserved
  // there before a library allocates it. The pool may throw, so never call it from a C library's
  // callback.
  virtual StoredPixels read_stored(Region region, BufferPool& pool) = 0;

  const DecodeOptions& options() const { return options_; }
  [[noreturn]] void fail(std::string_view reason) const;
  // Records a fault in the file that Pillow tolerates. Under `strict`, `read` then fails with the
  // first such fault. This does not throw, so a library's callback may call it.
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
