// Adds a border to an image, as torchvision's Pad does.

#include <algorithm>

#include "kernels/sweeps/span.h"
#include "operators/families.h"
#include "operators/image/image_operator.h"

namespace headrace {
namespace {

// For each place on a padded axis, the place in the image that it shows, or -1 for the fill value.
std::vector<std::int64_t> shown_places(std::int64_t size, std::int64_t before, std::int64_t after,
                                       sweeps::Border border) {
  std::vector<std::int64_t> shown(before + size + after);
  for (std::int64_t place = -before; std::int64_t & each : shown)
    each = sweeps::shown_place(place++, size, border);
  return shown;
}

// What one axis gets before and after it.
struct Margins {
  Margins(const BoundNode& node, int axis, std::int64_t size) {
    const std::vector<std::int64_t> padding = node.list<std::int64_t>("padding");
    before = padding[1 - axis];
    after = padding[3 - axis];
    const std::int64_t lack = node.list<std::int64_t>("least_size")[axis] - before - size - after;
    before += std::max<std::int64_t>(lack, 0);
    after += std::max<std::int64_t>(lack, 0);
  }

  std::int64_t before;
  std::int64_t after;
};

class PadImage final : public Operator {
 public:
  explicit PadImage(const BoundNode& node)
      : mode_(node.choice<sweeps::Border>("mode")),
        fill_values_(node.list<double>("fill_values")) {}

  void run(SampleContext& sample) const override {
    const Tensor& image = sample.input(0);
    const Extent extent = extent_of(image.shape());
    const Margins rows(sample.node(), 0, extent.height);
    const Margins columns(sample.node(), 1, extent.width);
    Shape shape = image.shape();
    shape[0] += rows.before + rows.after;
    shape[1] += columns.before + columns.after;
    check_image_size(shape[1], shape[0]);

    const Tensor fill = fill_pixel(image.dtype(), extent.channels);
    const std::int64_t pixel_bytes = fill.size_bytes();
    const std::vector<std::int64_t> xs =
        shown_places(extent.width, columns.before, columns.after, mode_);
    std::byte* to = sample.allocate_output(0, shape).mutable_bytes().data();
    for (const std::int64_t y : shown_places(extent.height, rows.before, rows.after, mode_)) {
      for (std::int64_t place = 0; place < shape[1];) {
        const std::int64_t x = xs[place];
        const std::int64_t count = y >= 0 && place == columns.before ? extent.width : 1;
        const std::byte* from = x < 0 || y < 0
                                    ? fill.bytes().data()
                                    : &image.bytes()[(y * extent.width + x) * pixel_bytes];
        to = std::copy_n(from, count * pixel_bytes, to);
        place += count;
      }
    }
  }

 private:
  Tensor fill_pixel(DType dtype, std::int64_t channels) const {
    Tensor pixel = Tensor::zeros(dtype, {channels});
    visit_dtype(dtype, [&]<typename T>(T) {
      std::ranges::transform(one_each(fill_values_, channels, "fill_values", "channels"),
                             pixel.mutable_values<T>().begin(), saturate_cast<T, double>);
    });
    return pixel;
  }

  sweeps::Border mode_;
  std::vector<double> fill_values_;
};

std::vector<TensorSpec> infer_padded_image(const BoundNode& node) {
  TensorSpec spec = interleaved_image(node);
  for (const int axis : {0, 1}) {
    if (spec.shape[axis] == kVaries) continue;
    const Margins margins(node, axis, spec.shape[axis]);
    spec.shape[axis] += margins.before + margins.after;
  }
  return {spec};
}

}  // namespace

void add_border_operator(Registry& registry) {
  registry.add<PadImage>({
      .name = "pad_image",
      .doc = "Adds a border on each side of an image.",
      .tolerance = "NumPy, exactly",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {arg::integers("padding",
                                  "The border's width on the left, top, right and bottom.", 0)
                        .length(4)
                        .within(0, limits::kImageSide),
                    arg::integers(
                        "least_size",
                        "A height and a width. What the padded image lacks of them is added on "
                        "both sides, so that a random crop can put the image anywhere.",
                        0)
                        .length(2)
                        .within(0, limits::kImageSide),
                    arg::text("mode", "What the border shows, by NumPy's names.", "constant")
                        .one_of({"constant", "edge", "reflect", "symmetric"}),
                    arg::reals("fill_values", "For `constant`: for all channels or for each.", 0)},
      .treatment = Treatment::moves,
      .takes_image = always,
      .infer = infer_padded_image,
  });
}

}  // namespace headrace
