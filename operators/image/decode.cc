#include <fmt/format.h>

#include "operators/codecs/image_decoder.h"
#include "operators/families.h"
#include "operators/image/image_operator.h"

namespace headrace {
namespace {

class Decode final : public ImageOperator {
 public:
  explicit Decode(const BoundNode& node)
      : ImageOperator(node),
        adjust_orientation_(node.flag("adjust_orientation")),
        options_{.strict = node.flag("strict"), .max_pixels = node.integer("max_pixels")} {}

  std::unique_ptr<ImageSource> open(SampleContext& sample) const override {
    const std::span<const std::uint8_t> file = sample.input(0).values<std::uint8_t>();
    std::unique_ptr<ImageDecoder> decoder = open_image(file, options_);
    if (Offload* offload = sample.offload())
      decoder = offload->take_over(sample.index(), std::move(decoder), file);
    if (adjust_orientation_) return upright(std::move(decoder));
    return decoder;
  }
  void extend(ImageRecipe& /*recipe*/, SampleContext& /*sample*/) const override {}

 private:
  bool adjust_orientation_;
  DecodeOptions options_;
};

std::vector<TensorSpec> infer(const BoundNode& node) {
  if (node.inputs[0].dtype != DType::uint8 || node.inputs[0].shape.rank() != 1) {
    throw GraphError(fmt::format("needs the bytes of a file, uint8[?], but its input is {}",
                                 to_string(node.inputs[0])));
  }
  return {{DType::uint8, {kVaries, kVaries, 3}, "HWC"}};
}

}  // namespace

void add_image_decoder(Registry& registry) {
  registry.add<Decode>({
      .name = "decoders.image",
      .doc = "Decodes JPEG and PNG, told apart by content, to uint8 RGB with layout HWC. Grey, "
             "CMYK and palette images are converted, alpha is dropped, and 16-bit samples keep "
             "their high byte. Colour profiles and gamma are ignored.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments =
          {
              {.name = "adjust_orientation",
               .type = ArgumentType::flag,
               .doc = "Turns the image as its EXIF orientation says.",
               .fallback = true},
              {.name = "strict",
               .type = ArgumentType::flag,
               .doc = "Reads every JPEG to its end and refuses any fault. Otherwise a whole file "
                      "with damage inside decodes as it does in Pillow.",
               .fallback = false},
              {.name = "max_pixels",
               .type = ArgumentType::integer,
               .doc = "A larger image is a bad sample.",
               .fallback = limits::kImagePixels,
               .minimum = 1,
               .maximum = limits::kImagePixels},
          },
      .supports_gpu = true,
      .cpu_inputs = {0},
      .fusion = FusionRole::decode,
      .infer = infer,
  });
}

}  // namespace headrace
