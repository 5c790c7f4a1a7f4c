// Random erasing, as torchvision and timm do it.
#include <cmath>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/sweeps/strided.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

enum class Filling : std::uint8_t { constant, color, pixel };

class RandomErasing final : public ImageOperator {
 public:
  explicit RandomErasing(const BoundNode& node)
      : ImageOperator(node),
        filling_(node.choice<Filling>("mode")),
        area_(node.list<double>("area")),
        aspect_(node.list<double>("aspect_ratio")),
        count_(node.list<std::int64_t>("count")) {}

  void extend(ImageRecipe& /*recipe*/, SampleContext& /*sample*/) const override {}

  void touch_up(const Tensor& image, SampleContext& sample) const override {
    RandomStream random = sample.random();
    if (random.uniform() >= sample.number("probability")) return;
    const int channels = channel_axis(sample.node().outputs[0]);
    const int rows = channels == 0 ? 1 : 0;
    const std::int64_t count = count_[0] + random.below(count_[1] - count_[0] + 1);
    for (std::int64_t done = 0; done < count; ++done) {
      const Region box = draw_box({image.shape()[rows + 1], image.shape()[rows]}, count, random);
      fill(Strided(image).window(rows, box.y, box.height).window(rows + 1, box.x, box.width),
           channels, random, sample);
    }
  }

 private:
  // Empty if no attempt fits.
  Region draw_box(Extent image, std::int64_t count, RandomStream& random) const {
    constexpr int kAttempts = 10;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const double area = static_cast<double>(image.width * image.height) *
                          random.uniform(area_[0], area_[1]) / static_cast<double>(count);
      const double aspect = std::exp(random.uniform(std::log(aspect_[0]), std::log(aspect_[1])));
      const auto height = static_cast<std::int64_t>(std::nearbyint(std::sqrt(area * aspect)));
      const auto width = static_cast<std::int64_t>(std::nearbyint(std::sqrt(area / aspect)));
      if (width < image.width && height < image.height)
        return {random.below(image.width - width + 1), random.below(image.height - height + 1),
                width, height};
    }
    return {};
  }

  void fill(const Strided& box, int channels, RandomStream& random, SampleContext& sample) const {
    if (filling_ != Filling::pixel) {
      std::vector<double> values = sample.numbers("fill_value");
      if (filling_ == Filling::color) {
        values.resize(channels < 0 ? 1 : box.shape[channels]);
        for (double& value : values) value = random.normal();
      }
      return fill_elements(sample, box, values, channels);
    }
    if (box.shape.elements() == 0) return;
    const Tensor zeros = sample.scratch(DType::float32, box.shape);
    const Tensor noise = sample.scratch(DType::float32, box.shape);
    fill_elements(sample, zeros, std::array{0.0});
    submit(sample, {sweeps::Noise{random.bits()}, 1, box.shape.elements()}, zeros, noise);
    copy_elements(sample, noise, box);
  }

  Filling filling_;
  std::vector<double> area_;
  std::vector<double> aspect_;
  std::vector<std::int64_t> count_;
};

TensorSpec infer_erasing(const BoundNode& node) {
  const std::vector<std::int64_t> count = node.list<std::int64_t>("count");
  if (count[0] > count[1]) throw GraphError("argument 'count' must rise");
  if (node.choice<Filling>("mode") != Filling::constant)
    expect_input(node, 0, node.inputs[0].dtype == DType::float32,
                 "float32 to fill with normal draws");
  return ImageSpec::of_input(node).tensor_spec();
}

}  // namespace

void add_erasing_operator(Registry& registry) {
  registry.add<RandomErasing>(with_output(
      infer_erasing,
      {.name = "random_erasing",
       .doc = "Fills a random rectangle of an image, as torchvision's and timm's RandomErasing do. "
              "It is fused with the operators before it, normalization too.",
       .tolerance = "torchvision and timm, in distribution",
       .arguments =
           {arg::real("probability", "The chance that an image is changed.", 0.5)
                .within(0, 1)
                .per_sample(),
            arg::reals("area", "The range of the share of the image to erase.",
                       std::vector{0.02, 0.33})
                .length(2)
                .within(0, 1),
            arg::reals("aspect_ratio", "The range of a rectangle's height over its width.",
                       std::vector{0.3, 3.3})
                .length(2)
                .within(1e-3, 1e3),
            arg::integers("count", "The range of the number of rectangles that share the area.", 1)
                .length(2)
                .within(1, 1000),
            arg::text(
                "mode",
                "`color` and `pixel` fill with normal draws, for each channel or for each element.",
                "constant")
                .one_of({"constant", "color", "pixel"}),
            arg::reals("fill_value", "For `constant`: for all channels or for each.", 0)},
       .supports_gpu = true,
       .random = true,
       .fusion = FusionRole::touch_up,
       .treatment = Treatment::moves,
       .takes_image = always}));
}

}  // namespace headrace
