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
        options_{node.flag("strict"), node.integer("max_pixels"),
                 node.choice<PixelKind>("output_type"), node.outputs[0].dtype} {}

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

class PeekShape final : public Operator {
 public:
  explicit PeekShape(const BoundNode& node)
      : adjust_orientation_(node.flag("adjust_orientation")) {}

  void run(SampleContext& sample) const override {
    std::unique_ptr<ImageDecoder> decoder = open_image(sample.input(0).values<std::uint8_t>(), {});
    const Extent extent =
        adjust_orientation_ ? upright(std::move(decoder))->extent() : decoder->extent();
    sample.set_output<std::int64_t>(0, {3},
                                    std::array{extent.height, extent.width, extent.channels});
  }

 private:
  bool adjust_orientation_;
};

std::vector<TensorSpec> infer(const BoundNode& node) {
  expect_file_bytes(node);
  return {{dtype_named(node.text("dtype")),
           {kVaries, kVaries, node.text("output_type") == "rgb" ? 3 : 1},
           "HWC"}};
}

}  // namespace

void add_image_decoder(Registry& registry) {
  const ArgumentSpec adjust_orientation =
      arg::flag("adjust_orientation", "Turns the image as its EXIF orientation says.", true);
  registry.add<PeekShape>({
      .name = "peek_image_shape",
      .doc = "The height, width and channels that `decoders.image` gives by default, from the "
             "header alone.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {adjust_orientation},
      .infer =
          [](const BoundNode& node) {
            expect_file_bytes(node);
            return std::vector<TensorSpec>{{DType::int64, {3}}};
          },
  });
  registry.add<Decode>({
      .name = "decoders.image",
      .doc =
          "Decodes JPEG, PNG, WebP, TIFF, BMP, PGM and PPM, told apart by content, to layout HWC. "
          "Alpha is dropped, colour profiles and gamma are ignored, and only the first page or "
          "frame is read.",
      .tolerance = "Pillow, exactly, and within 1 for a CMYK TIFF; but Pillow clips 16-bit grey, "
                   "which is scaled here, and misreads some 4-bit run-length BMPs",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments =
          {
              {.name = "output_type",
               .type = ArgumentType::text,
               .doc = "`indices` is for masks: one channel of palette indices or grey values, as "
                      "stored.",
               .fallback = "rgb",
               .choices = {"rgb", "gray", "indices"}},
              {.name = "dtype",
               .type = ArgumentType::text,
               .doc = "16-bit samples keep their high byte in uint8, and 8-bit ones are multiplied "
                      "by 257 in uint16. Indices are never scaled.",
               .fallback = "uint8",
               .choices = {"uint8", "uint16"}},
              adjust_orientation,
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
