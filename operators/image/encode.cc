// Operators that turn an image into the bytes of a file.

#include <fmt/format.h>

#include "formats/image/image_encoder.h"
#include "operators/families.h"
#include "operators/image/image_operator.h"

namespace headrace {
namespace {

class Encode final : public Operator {
 public:
  explicit Encode(const BoundNode& node)
      : is_jpeg_(node.schema->find_argument("quality") != nullptr) {
    if (is_jpeg_) quality_.emplace(node, "quality");
  }

  void run(SampleContext& sample) const override {
    const Extent extent = extent_of(sample.input(0).shape());
    const Shape shape{extent.height, extent.width, extent.channels};
    const Tensor image(DType::uint8, shape, sample.input(0).buffer());
    if (shape[2] != 1 && shape[2] != 3 && (is_jpeg_ || shape[2] != 4))
      throw SampleError(fmt::format("cannot store {} channels", shape[2]));
    sample.set_output(0, is_jpeg_ ? encode_jpeg(image, {static_cast<int>(sample.number(*quality_))})
                                  : encode_png(image));
  }

 private:
  bool is_jpeg_;
  std::optional<SampleArgument> quality_;
};

Schema encoder_schema(const char* name, const char* doc, std::vector<ArgumentSpec> arguments) {
  const auto infer = [](const BoundNode& node) {
    expect_input(node, 0, interleaved_image(node).dtype == DType::uint8, "a uint8 image");
    return std::vector<TensorSpec>{{DType::uint8, {kVaries}}};
  };
  return {.name = name,
          .doc = doc,
          .tolerance = "Pillow, exactly, once decoded",
          .min_inputs = 1,
          .max_inputs = 1,
          .arguments = std::move(arguments),
          .takes_image = always,
          .infer = infer};
}

}  // namespace

void add_image_encoders(Registry& registry) {
  registry.add<Encode>(encoder_schema(
      "encoders.jpeg", "Encodes a grey or RGB image as a baseline JPEG with 4:2:0 chroma.",
      {arg::integer("quality", "As libjpeg counts it.", 95).per_sample().within(1, 100)}));
  registry.add<Encode>(
      encoder_schema("encoders.png", "Encodes a grey, RGB or RGBA image as a PNG.", {}));
}

}  // namespace headrace
