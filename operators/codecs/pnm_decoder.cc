// PGM and PPM, with their samples as text (P2, P3) or as bytes (P5, P6).

#include <algorithm>
#include <string_view>

#include "core/error.h"
#include "core/text.h"
#include "operators/codecs/file_decoder.h"

namespace headrace {
namespace {

class PnmDecoder final : public FileDecoder {
 private:
  [[noreturn]] static void fail(const char* reason) {
    throw SampleError(std::string("cannot decode the PGM or PPM: ") + reason);
  }

  void drop(std::size_t count) { rest_.remove_prefix(std::min(count, rest_.size())); }

  std::uint32_t read_number() {
    constexpr const char* kBlanks = " \t\r\n\v\f";
    for (drop(rest_.find_first_not_of(kBlanks)); rest_.starts_with('#');) {
      drop(rest_.find_first_of("\r\n"));
      drop(rest_.find_first_not_of(kBlanks));
    }
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
    const auto number = parse_number<std::uint32_t>(digits);
    if (!number) fail(rest_.empty() ? "the file is truncated" : "a number is damaged");
    drop(digits.size());
    return *number;
  }

  Extent read_header(std::span<const std::uint8_t> file) override {
    is_text_ = file[1] < '5';
    channels_ = file[1] == '3' || file[1] == '6' ? 3 : 1;
    rest_ = {reinterpret_cast<const char*>(file.data()) + 2, file.size() - 2};
    const Extent extent{read_number(), read_number()};
    largest_ = read_number();
    if (largest_ < 1 || largest_ > UINT16_MAX) fail("its largest value is out of range");
    drop(1);
    return extent;
  }

  template <typename T>
  ImageView read_samples(BufferPool& pool) {
    const Shape shape{extent().height, extent().width, channels_};
    if (std::ssize(rest_) < shape.elements() * (is_text_ ? 1 : size_of(dtype_of<T>())))
      fail("the file is truncated");
    Tensor image = pool.take(dtype_of<T>(), shape);
    const double top = std::numeric_limits<T>::max();
    const bool rescales = largest_ != top && options().kind != PixelKind::indices;
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(rest_.data());
    for (T& sample : image.mutable_values<T>()) {
      std::uint32_t value = is_text_ ? read_number() : *bytes++;
      if (!is_text_ && sizeof(T) == 2) value = value << 8 | *bytes++;
      if (value > largest_) fail("a sample is over its largest value");
      sample = rescales ? static_cast<T>(std::nearbyint(value * top / largest_)) : value;
    }
    return ImageView::of(image);
  }

  StoredPixels read_stored(Region region, BufferPool& pool) override {
    return {(largest_ > UINT8_MAX ? read_samples<std::uint16_t>(pool)
                                  : read_samples<std::uint8_t>(pool))
                .cropped(region)};
  }

  std::string_view rest_;
  bool is_text_ = false;
  std::int64_t channels_ = 0;
  std::uint32_t largest_ = 0;
};

}  // namespace

std::unique_ptr<FileDecoder> make_pnm_decoder() { return std::make_unique<PnmDecoder>(); }

}  // namespace headrace
