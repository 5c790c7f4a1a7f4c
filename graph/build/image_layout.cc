#include "graph/build/image_layout.h"

#include <fmt/format.h>

#include "core/error.h"

namespace headrace {
namespace {

constexpr std::int64_t kMostChannels = 4;

bool may_be_channels(std::int64_t extent) { return extent != kVaries && extent <= kMostChannels; }

[[noreturn]] void refuse(const Shape& shape) {
  throw GraphError(fmt::format(
      "its input has shape {} and no layout, so it is not known which axis holds the channels; "
      "give its source, or a `declare` before this, the argument layout=\"CHW\" or layout=\"HWC\"",
      to_string(shape)));
}

}  // namespace

void settle_image_layout(BoundNode& bound) {
  TensorSpec& image = bound.inputs.front();
  if (!image.layout.empty() || image.shape.rank() != 3) return;
  const bool first = may_be_channels(image.shape[0]);
  const bool last = may_be_channels(image.shape[2]);
  bound.assumes_layout = !first && image.shape[2] == kVaries;
  if (first == last && !bound.assumes_layout) refuse(image.shape);
  image.layout = first ? "CHW" : "HWC";
}

void check_assumed_layout(const Shape& shape) {
  // An empty image is a bad sample in any layout, which the operator reports.
  if (shape.elements() > 0 && (may_be_channels(shape[0]) || !may_be_channels(shape[2])))
    refuse(shape);
}

}  // namespace headrace
