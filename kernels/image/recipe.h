#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "kernels/image/image_view.h"

// A chain such as decode, crop, resize, flip and normalize would make a whole image each time,
// and then throw most of it away. So these operators touch no pixels. Each only edits a recipe, and
// `render` then works backwards from the output to the source pixels that it needs.
//
// For example, along the x axis of a source that is 500 wide:
//   crop(100, 300)      sets begin = 100 and size = 300.
//   scale(0, 300, 150)  moves those to source_begin and source_size; begin = 0 and size = 150.
//   crop(25, 100)       sets begin = 25 and size = 100, which now count scaled pixels.
// With the antialiased linear filter, those 100 pixels depend on the source's columns 149 to 350,
// so the source is asked for no others.
namespace headrace {

enum class FilterKind : std::uint8_t { nearest, linear, cubic, lanczos };

struct Filter {
  FilterKind kind = FilterKind::linear;
  bool antialias = true;
  // Pixels are rounded between the two passes, so their order shows. Only the CPU can change it.
  bool is_height_first = false;
  // Nearest then takes the pixel under an output pixel's first edge, and not under its centre.
  bool takes_first_edge = false;
  // Taps beyond an edge count for the edge's pixel, as in DALI. Pillow drops them.
  bool repeats_edge = false;
};

// What happens along one axis, in this order: crop, resample, crop, flip, pad.
struct AxisRecipe {
  // These five are used only if the image is resampled. The first two give the source pixels that
  // the filter may read. The box is the part of those that is scaled; it counts from
  // `source_begin`, and its ends may lie inside a pixel. It becomes `scaled_size` pixels.
  std::int64_t source_begin = 0;
  std::int64_t source_size = 0;
  double box_begin = 0;
  double box_end = 0;
  std::int64_t scaled_size = 0;

  // The pixels to keep: of the scaled image if resampled, else of the source.
  std::int64_t begin = 0;
  std::int64_t size = 0;
  bool flipped = false;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;

  std::int64_t output_size() const { return pad_before + size + pad_after; }

  // These two take coordinates in the image that the recipe makes so far. A crop's window must
  // overlap that image, and any part of it that lies outside becomes padding.
  void crop(std::int64_t window_begin, std::int64_t window_size);
  void scale(double from, double to, std::int64_t new_size);
  // Unlike `scale`, it lets the filter read the pixels around the box. The box may reach a little
  // outside the image, and is mirrored if it runs backwards.
  void scale_within(double from, double to, std::int64_t new_size);
};

// Per channel, output = (input - mean) * factor + shift, in float.
struct Normalization {
  std::vector<float> mean{};
  std::vector<float> factor{};
  float shift = 0;

  float apply(float value, std::int64_t channel) const {
    return (value - mean[channel]) * factor[channel] + shift;
  }
};

// How to make an image from a source. Image operators only add to a recipe, and one renderer
// carries it out, so a fused chain gives the same bits as its operators one by one.
struct ImageRecipe {
  explicit ImageRecipe(Extent source)
      : x{.size = source.width},
        y{.size = source.height},
        channels(source.channels),
        output_channels(source.channels) {}

  AxisRecipe x;
  AxisRecipe y;
  std::int64_t channels;
  std::int64_t output_channels;  // Channels past the source's are padding.
  std::optional<Filter> filter;  // Set if resampled.
  std::optional<Normalization> normalization;
  std::vector<double> fill_values;  // Per output channel; needed only with padding.
};

// Takes some rows of a region, of which the first is its row `top`. They are uint8 RGB with four
// bytes a pixel, and are valid only during the call.
using BandSink = std::function<void(const ImageView& band, std::int64_t top)>;

// Where a recipe's pixels come from.
class ImageSource {
 public:
  ImageSource() = default;
  ImageSource(const ImageSource&) = delete;
  ImageSource& operator=(const ImageSource&) = delete;
  virtual ~ImageSource() = default;

  virtual Extent extent() const = 0;
  // It is called only once. Neither a pixel's value nor whether the call throws may depend on the
  // region, or fusing a crop with its source would change the result.
  virtual ImageView read(Region region, BufferPool& pool) = 0;
  // Gives the same pixels in bands from the top, so that they are used while they are in the
  // processor's cache. If it returns false, which it may do after some bands, call `read` instead.
  virtual bool read_bands(Region /*region*/, BufferPool& /*pool*/, const BandSink& /*sink*/) {
    return false;
  }
};

// Pixels that are already in memory.
class ViewSource final : public ImageSource {
 public:
  explicit ViewSource(ImageView view) : view_(std::move(view)) {}

  Extent extent() const override { return view_.extent; }
  ImageView read(Region region, BufferPool& /*pool*/) override { return view_.cropped(region); }

 private:
  ImageView view_;
};

// Carries out `recipe` on the CPU. It reads only the region of `source` that `destination` needs.
void render(const ImageRecipe& recipe, ImageSource& source, const ImageView& destination,
            BufferPool& pool);

}  // namespace headrace
