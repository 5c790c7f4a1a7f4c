#include "operators/image/orientation.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "formats/image/image_decoder.h"
#include "graph/passes/line_up.h"
#include "operators/schema_parts.h"

namespace headrace {
namespace {

// Gives an image another orientation tag, so that `upright` can turn it.
class Retagged final : public ImageDecoder {
 public:
  Retagged(std::unique_ptr<ImageSource> image, DType dtype, int orientation)
      : image_(std::move(image)), dtype_(dtype), orientation_(orientation) {}

  Extent extent() const override { return image_->extent(); }
  ImageView read(Region region, BufferPool& pool) override { return image_->read(region, pool); }
  DType dtype() const override { return dtype_; }
  int orientation() const override { return orientation_; }

 private:
  std::unique_ptr<ImageSource> image_;
  DType dtype_;
  int orientation_;
};

// The two quarter turns undo each other, and every other orientation undoes itself.
int inverse_of(int orientation) {
  if (orientation == 6) return 8;
  return orientation == 8 ? 6 : orientation;
}

enum class Fit : std::uint8_t { none, scaled, exact };

Fit fit_of(const Alignment::Annotations& annotations, Extent photo) {
  if (!annotations.size) return Fit::exact;
  const auto [width, height, channels] = *annotations.size;
  if (width == photo.width && height == photo.height) return Fit::exact;
  // Scaling rounds a side by up to a pixel.
  const bool is_in_proportion = std::abs(width * photo.height - height * photo.width) <
                                std::max({width, height, photo.width, photo.height});
  return annotations.may_be_scaled && is_in_proportion ? Fit::scaled : Fit::none;
}

std::string size_text(Extent extent) { return fmt::format("{}x{}", extent.width, extent.height); }

}  // namespace

Turn::Turn(int orientation)
    : transposes(orientation >= 5),
      flips_x(orientation % 4 >= 2),
      flips_y(orientation % 4 == 3 || orientation % 4 == 0) {}

std::array<float, 2> Turn::point(float x, float y, Extent before) const {
  if (transposes) {
    std::swap(x, y);
    std::swap(before.width, before.height);
  }
  return {flips_x ? static_cast<float>(before.width) - x : x,
          flips_y ? static_cast<float>(before.height) - y : y};
}

ImageView Turn::unturned(const ImageView& turned) const {
  const ImageView view = turned.flipped(flips_x, flips_y);
  return transposes ? view.transposed() : view;
}

std::unique_ptr<ImageSource> turned(std::unique_ptr<ImageSource> image, DType dtype,
                                    int orientation) {
  if (orientation == 1) return image;
  return upright(std::make_unique<Retagged>(std::move(image), dtype, orientation));
}

std::optional<PhotoHeader> PhotoHeader::of(std::span<const std::uint8_t> file) try {
  const std::unique_ptr<ImageDecoder> decoder = open_image(file, {});
  return PhotoHeader{decoder->extent(), decoder->orientation()};
} catch (const SampleError&) {
  return std::nullopt;
}

std::vector<ArgumentSpec> Alignment::arguments() {
  return {
      arg::text("drawn_on",
                "Which pixels of a photo with an EXIF orientation were annotated. With `auto` "
                "the sizes must tell.",
                "auto")
          .one_of({"auto", "stored", "upright"}),
      arg::text(kLinesUpWith,
                "The pixels of the photo that annotations are turned to match; by default those "
                "that its decoder gives. With `nothing` they are neither turned nor checked.")
          .one_of({"upright", "stored", "nothing"})};
}

Alignment::Alignment(const BoundNode& node, bool is_upright)
    : drawn_on_(node.choice<DrawnOn>("drawn_on")),
      is_upright_(node.has(kLinesUpWith) ? node.text(kLinesUpWith) == "upright" : is_upright) {}

int Alignment::orientation_for(const Annotations& annotations, const PhotoHeader& photo) const {
  const Extent upright = upright_extent(photo.stored, photo.orientation);
  const Fit to_stored =
      drawn_on_ == DrawnOn::upright ? Fit::none : fit_of(annotations, photo.stored);
  const Fit to_upright = drawn_on_ == DrawnOn::stored ? Fit::none : fit_of(annotations, upright);
  if (to_stored == Fit::none && to_upright == Fit::none) {
    if (annotations.may_be_unrelated) return 1;
    const std::string turn = fmt::format(" as stored and {} upright, with EXIF orientation {}",
                                         size_text(upright), photo.orientation);
    throw SampleError(fmt::format(
        "the size of its {}, {}, does not match the image, which is {}{}; set {} to nothing if "
        "that is as it should be",
        annotations.noun, size_text(annotations.size.value_or(Extent())), size_text(photo.stored),
        photo.orientation == 1 ? "" : turn, kLinesUpWith));
  }
  if (photo.orientation == 1) return 1;

  bool is_drawn_upright = to_upright > to_stored;
  if (to_upright == to_stored) {
    // The sizes do not tell. Annotations that were turned by a tag of their own are upright. If the
    // photo is decoded as stored, others are taken to match it. All that is left would be a guess.
    is_drawn_upright = annotations.has_own_turn;
    if (is_upright_ && !annotations.has_own_turn) {
      throw SampleError(fmt::format(
          "the image has EXIF orientation {}, and the size does not tell whether its {} must turn "
          "with it; set drawn_on to stored or upright",
          photo.orientation, annotations.noun));
    }
  }
  if (is_drawn_upright == is_upright_) return 1;
  return is_upright_ ? photo.orientation : inverse_of(photo.orientation);
}

void Alignment::check_photo_input(const BoundNode& node) {
  if (node.inputs.size() > 1) {
    const TensorSpec& photo = node.inputs[1];
    expect_input(node, 1, photo.dtype == DType::uint8 && photo.shape.rank() == 1,
                 "the bytes of the photo's file, uint8[?]");
  } else if (node.has(kLinesUpWith) && node.text(kLinesUpWith) != "nothing") {
    throw GraphError("argument 'lines_up_with' needs the photo's file as a second input");
  }
}

Extent Alignment::size_for(const PhotoHeader& photo) const {
  return upright_extent(photo.stored, drawn_on_ == DrawnOn::upright ? photo.orientation : 1);
}

}  // namespace headrace
