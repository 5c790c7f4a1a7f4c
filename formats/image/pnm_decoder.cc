// PBM, PGM and PPM, with their samples as text (P1, P2, P3) or as bytes (P4, P5, P6).

#include <algorithm>
#include <string_view>

#include "core/system/text.h"
#include "formats/image/file_decoder.h"

namespace headrace {
namespace {

class PnmDecoder final : public FileDecoder {
 public:
  PnmDecoder() : FileDecoder("PBM, PGM or PPM") {}

 private:
  void drop(std::size_t count) { rest_.remove_prefix(std::min(count, rest_.size())); }

  void drop_blanks_and_comments() {
    constexpr const char* kBlanks = " \t\r\n\v\f";
    for (drop(rest_.find_first_not_of(kBlanks)); rest_.starts_with('#');) {
      drop(rest_.find_first_of("\r\n"));
      drop(rest_.find_first_not_of(kBlanks));
    }
  }

  std::uint32_t read_number(std::size_t most_digits = std::string_view::npos) {
    drop_blanks_and_comments();
    std::string_view digits = rest_.substr(0, most_digits);
    digits = digits.substr(0, digits.find_first_not_of("0123456789"));
    const auto number = parse_number<std::uint32_t>(digits);
    if (!number) fail(rest_.empty() ? "the file is truncated" : "a number is damaged");
    drop(digits.size());
    return *number;
  }

  Extent read_header(std::span<const std::uint8_t> file) override {
    is_text_ = file[1] < '4';
    is_bitmap_ = file[1] == '1' || file[1] == '4';
    channels_ = file[1] == '3' || file[1] == '6' ? 3 : 1;
    rest_ = as_text(file.subspan(2));
    const Extent extent{read_number(), read_number()};
    largest_ = is_bitmap_ ? 1 : read_number();
    if (largest_ < 1 || largest_ > UINT16_MAX) fail("its largest value is out of range");
    // One blank ends the header, and a comment may come before it.
    if (rest_.starts_with('#')) drop(rest_.find_first_of("\r\n"));
    drop(1);
    return extent;
  }

  // Reads a PBM, in which a set bit is black.
  StoredPixels read_bits(BufferPool& pool) {
    const auto [width, height, channels] = extent();
    const std::int64_t stride = is_text_ ? width : (width + 7) / 8;
    if (std::ssize(rest_) < stride * height) fail("the file is truncated");
    const ImageView image = ImageView::take(pool, DType::uint8, {width, height, 1});
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(rest_.data());
    for (std::int64_t y = 0; y < height; ++y) {
      const std::span<std::uint8_t> row(image.row_u8(y), width);
      if (is_text_) {
        std::ranges::generate(row, [&] { return within_range(read_number(1)); });
      } else {
        unpack_bits(bytes + y * stride, 1, row);
      }
    }
    return {image, {{255, 255, 255}, {0, 0, 0}}};
  }

  std::uint32_t within_range(std::uint32_t value) {
    constexpr const char* kTooLarge = "a sample is over its largest value";
    if (value <= largest_) return value;
    // Pillow clips such a value in a binary file. But a mask's index must not be clipped, since
    // that would change its class.
    if (is_text_ || options().kind == PixelKind::indices) fail(kTooLarge);
    note_damage(kTooLarge);
    return largest_;
  }

  template <typename T>
  ImageView read_samples(BufferPool& pool) {
    const Shape shape{extent().height, extent().width, channels_};
    const bool has_pairs = !is_text_ && largest_ > UINT8_MAX;
    if (std::ssize(rest_) < shape.elements() * (has_pairs ? 2 : 1)) fail("the file is truncated");
    Tensor image = pool.take(dtype_of<T>(), shape);
    const double top = std::numeric_limits<T>::max();
    const bool rescales = largest_ != top && options().kind != PixelKind::indices;
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(rest_.data());
    for (T& sample : image.mutable_values<T>()) {
      std::uint32_t value = is_text_ ? read_number() : *bytes++;
      if (has_pairs) value = value << 8 | *bytes++;
      value = within_range(value);
      sample = rescales ? static_cast<T>(std::nearbyint(1.0 * value / largest_ * top)) : value;
    }
    return ImageView::of(image);
  }

  StoredPixels read_stored(Region region, BufferPool& pool) override {
    // Colours of more than 8 bits are rounded straight to uint8 if that is asked for, as in Pillow.
    const bool is_deep = largest_ > UINT8_MAX && (channels_ == 1 || dtype() == DType::uint16);
    StoredPixels stored = is_bitmap_ ? read_bits(pool)
                                     : StoredPixels{is_deep ? read_samples<std::uint16_t>(pool)
                                                            : read_samples<std::uint8_t>(pool)};
    stored.view = stored.view.cropped(region);
    return stored;
  }

  std::string_view rest_;
  bool is_text_ = false;
  bool is_bitmap_ = false;
  std::int64_t channels_ = 0;
  std::uint32_t largest_ = 0;
};

}  // namespace

std::unique_ptr<FileDecoder> make_pnm_decoder() { return std::make_unique<PnmDecoder>(); }

}  // namespace headrace
