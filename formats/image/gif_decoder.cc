#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "formats/image/file_decoder.h"
#include "formats/memory_file.h"

namespace headrace {
namespace {

constexpr const char* kTruncated = "the file is truncated";

// Reads the LZW codes of a frame, lowest bit first. They lie in blocks that each start with their
// length.
class CodeDecoder {
 public:
  explicit CodeDecoder(std::span<const std::uint8_t> blocks) : rest_(blocks) {}

  // Returns the next code of `width` bits, or nothing once the blocks have ended.
  std::optional<int> read(int width) {
    for (; count_ < width; count_ += 8) {
      if (block_.empty() && !open_block()) return std::nullopt;
      bits_ |= block_.front() << count_;
      block_ = block_.subspan(1);
    }
    count_ -= width;
    return std::exchange(bits_, bits_ >> width) & ((1 << width) - 1);
  }

 private:
  bool open_block() {
    if (rest_.empty() || rest_[0] == 0 || rest_[0] >= rest_.size()) return false;
    block_ = rest_.subspan(1, rest_[0]);
    rest_ = rest_.subspan(1 + block_.size());
    return true;
  }

  std::span<const std::uint8_t> rest_;
  std::span<const std::uint8_t> block_;
  int bits_ = 0;
  int count_ = 0;
};

// Checks a frame's codes, and returns what is wrong with them, or null. Damage usually shows as a
// code that is not in the table yet, and giflib makes up pixels for such a code rather than fail.
// So this follows the table's growth beforehand, keeping only the length of each entry. Every code
// but the first after a reset adds an entry that is one pixel longer than the previous code's.
const char* find_fault(CodeDecoder codes, int index_bits, std::int64_t pixels) {
  constexpr int kWidestCode = 12;
  const int reset = 1 << index_bits;
  const int end = reset + 1;
  std::array<std::uint16_t, 1 << kWidestCode> lengths{};
  std::fill_n(lengths.begin(), reset, 1);
  int width = index_bits + 1;
  int entries = end + 1;
  for (int previous_length = 0; pixels > 0; pixels -= previous_length) {
    const int code = codes.read(width).value_or(end);
    if (code == end) return kTruncated;
    if (code == reset) {
      width = index_bits + 1;
      entries = end + 1;
    } else if (previous_length > 0 && entries < std::ssize(lengths)) {
      lengths[entries++] = previous_length + 1;
      if (entries == 1 << width && width < kWidestCode) ++width;
    }
    if (code >= entries) return "its pixels are damaged";
    previous_length = lengths[code];
  }
  return nullptr;
}

// Decodes the first frame onto its canvas, as Pillow does. The canvas grows to hold the frame.
// Around the frame it is filled with the transparent index if there is one, and otherwise with 0.
class GifDecoder final : public FileDecoder {
 public:
  GifDecoder() : FileDecoder("GIF") {}
  ~GifDecoder() override {
    if (gif_ != nullptr) DGifCloseFile(gif_, nullptr);
  }

 private:
  Extent read_header(std::span<const std::uint8_t> file) override {
    file_.bytes = file;
    int error = 0;
    gif_ = DGifOpen(this, on_read, &error);
    if (gif_ == nullptr) fail_with(error);
    for (GifRecordType type = UNDEFINED_RECORD_TYPE; type != IMAGE_DESC_RECORD_TYPE;) {
      // Stray bytes between records are passed over.
      if (DGifGetRecordType(gif_, &type) != GIF_OK && gif_->Error != D_GIF_ERR_WRONG_RECORD)
        fail_with(gif_->Error);
      if (type == TERMINATE_RECORD_TYPE) fail("it holds no image");
      if (type == EXTENSION_RECORD_TYPE) read_extension();
    }
    check(DGifGetImageDesc(gif_));
    const GifImageDesc& frame = gif_->Image;
    if (frame.Width < 1 || frame.Height < 1) fail("its first frame is empty");
    return {std::max(gif_->SWidth, frame.Left + frame.Width),
            std::max(gif_->SHeight, frame.Top + frame.Height)};
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;  // Its first byte is its length.
    check(DGifGetExtension(gif_, &code, &block));
    GraphicsControlBlock control{};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK &&
        control.TransparentColor != NO_TRANSPARENT_COLOR)
      background_ = control.TransparentColor;
    while (block != nullptr) check(DGifGetExtensionNext(gif_, &block));
  }

  StoredPixels read_stored(Region region, BufferPool& pool) override {
    const ImageView canvas =
        ImageView::take(pool, DType::uint8, {extent().width, extent().height, 1});
    std::fill(canvas.row_u8(0), canvas.row_u8(canvas.extent.height), background_);
    const GifImageDesc& frame = gif_->Image;
    // The last byte that giflib read gives the number of bits in an index. giflib has already
    // refused more than 8.
    const int index_bits = file_.bytes[file_.position - 1];
    if (const char* fault = find_fault(CodeDecoder(file_.bytes.subspan(file_.position)), index_bits,
                                       std::int64_t{frame.Width} * frame.Height))
      fail(fault);
    const auto read_rows = [&](int first, int step) {
      for (int y = first; y < frame.Height; y += step)
        check(DGifGetLine(gif_, canvas.row_u8(frame.Top + y) + frame.Left, frame.Width));
    };
    has_all_pixels_ = true;
    if (frame.Interlace) {
      read_rows(0, 8);
      for (const int step : {8, 4, 2}) read_rows(step / 2, step);
    } else {
      read_rows(0, 1);
    }
    return {canvas.cropped(region), read_palette()};
  }

  // The result is empty if the file has no palette, and the indices then count as grey values.
  StoredPixels::Palette read_palette() const {
    const ColorMapObject* map =
        gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    StoredPixels::Palette palette;
    if (map == nullptr) return palette;
    for (const GifColorType& colour : std::span(map->Colors, map->ColorCount))
      palette.push_back({colour.Red, colour.Green, colour.Blue});
    return palette;
  }

  // After the last pixel, giflib reads on to a block of length 0. Pillow accepts a file that ends
  // before that block. So once all pixels are known to be there, missing bytes are read as zeros.
  static int on_read(GifFileType* gif, GifByteType* destination, int size) {
    auto& self = *static_cast<GifDecoder*>(gif->UserData);
    const auto count = static_cast<int>(self.file_.read(destination, size));
    if (count == size || !self.has_all_pixels_) return count;
    self.note_damage(kTruncated);
    std::fill(destination + count, destination + size, 0);
    return size;
  }

  void check(int result) const {
    if (result != GIF_OK) fail_with(gif_->Error);
  }

  [[noreturn]] void fail_with(int error) const {
    const char* reason = error == D_GIF_ERR_READ_FAILED ? kTruncated : GifErrorString(error);
    fail(reason != nullptr ? reason : "the file is damaged");
  }

  MemoryFile file_;
  GifFileType* gif_ = nullptr;
  std::uint8_t background_ = 0;
  bool has_all_pixels_ = false;
};

}  // namespace

std::unique_ptr<FileDecoder> make_gif_decoder() { return std::make_unique<GifDecoder>(); }

}  // namespace headrace
