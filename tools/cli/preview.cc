#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>

#include "actors/pipeline.h"
#include "core/file.h"
#include "core/system/text.h"
#include "formats/image/image_encoder.h"
#include "graph/build/frames.h"
#include "kernels/image/recipe.h"
#include "tools/cli/commands.h"

namespace headrace::cli {
namespace {

constexpr std::int64_t kMostSamples = 256;
constexpr std::int64_t kMostFrames = 8;
constexpr std::int64_t kSmallestTile = 96;
constexpr std::int64_t kLargestTile = 224;
constexpr std::int64_t kGap = 4;
constexpr std::uint8_t kBackground = 32;
constexpr std::array<std::uint8_t, 3> kOutline = {0, 255, 0};

bool is_image(const TensorSpec& spec) {
  return spec.layout == "HWC" || spec.layout == "CHW" || spec.layout == "HW" || spec.layout == "ft";
}

// A clip becomes a strip: a batch for each of some frames, which are spread from its first to its
// last.
std::vector<Batch> frames_of(const Batch& clips) {
  std::int64_t count = 0;
  for (const Sample& clip : clips.samples)
    count = std::max(count, std::min(clip.tensor.shape()[0], kMostFrames));
  std::vector<Batch> frames(count, {frame_of(clips.spec)});
  for (std::int64_t place = 0; place < count; ++place) {
    for (const Sample& clip : clips.samples) {
      const std::int64_t last = clip.tensor.shape()[0] - 1;
      if (last < 0) throw SampleError("a clip has no frames");
      frames[place].samples.push_back(
          {clip.tensor.slice(place * last / std::max<std::int64_t>(count - 1, 1))});
    }
  }
  return frames;
}

// As three channels: the first three, or the first one repeated.
ImageView as_rgb(const Batch& batch, std::size_t index) {
  ImageView view = ImageView::of(batch[index], batch.spec.layout == "CHW");
  if (view.extent.channels < 3) view.channel_bytes = 0;
  view.extent.channels = 3;
  return view.flipped(false, batch.spec.layout == "ft");  // Low frequencies go at the bottom.
}

// Maps each channel's range over the batch to 0-255, which undoes a normalization and shows the
// classes of a mask.
Normalization stretch_contrast(const Batch& batch) {
  if (batch.spec.dtype == DType::uint8 && as_rgb(batch, 0).channel_bytes != 0)
    return {{0, 0, 0}, {1, 1, 1}};
  std::vector<double> low(3, std::numeric_limits<float>::max());
  std::vector<double> high(3, std::numeric_limits<float>::lowest());
  for (std::size_t index = 0; index < batch.size(); ++index) {
    const ImageView view = as_rgb(batch, index);
    std::vector<double> row(view.extent.width * 3);
    for (std::int64_t y = 0; y < view.extent.height; ++y) {
      view.load_row(y, row);
      for (std::size_t element = 0; element < row.size(); ++element) {
        low[element % 3] = std::min(low[element % 3], row[element]);
        high[element % 3] = std::max(high[element % 3], row[element]);
      }
    }
  }
  Normalization stretch;
  for (int channel = 0; channel < 3; ++channel) {
    stretch.mean.push_back(static_cast<float>(low[channel]));
    stretch.factor.push_back(high[channel] > low[channel]
                                 ? static_cast<float>(255 / (high[channel] - low[channel]))
                                 : 0);
  }
  return stretch;
}

// `image` is a scaled copy of one that is `whole` large.
void outline_boxes(const Tensor& boxes, Meaning meaning, Extent whole, const ImageView& image) {
  const Meaning format = is_boxes(meaning) ? meaning : Meaning::boxes_ltrb_ratio;
  for (std::int64_t box = 0; box < boxes.shape()[0]; ++box) {
    const auto edge = [&](int index, std::int64_t side) {
      double share = boxes.number(box * 4 + index);
      if (index >= 2 && !is_ltrb(format)) share += boxes.number(box * 4 + index - 2);
      if (!is_ratio(format))
        share /= static_cast<double>(index % 2 == 0 ? whole.width : whole.height);
      return std::clamp<std::int64_t>(
          saturate_cast<std::int64_t>(share * static_cast<double>(side)), 0, side - 1);
    };
    const std::int64_t left = edge(0, image.extent.width);
    const std::int64_t top = edge(1, image.extent.height);
    const std::int64_t right = edge(2, image.extent.width);
    const std::int64_t bottom = edge(3, image.extent.height);
    for (std::int64_t y = top; y <= bottom; ++y) {
      for (std::int64_t x = left; x <= right; ++x) {
        if (x == left || x == right || y == top || y == bottom)
          std::ranges::copy(kOutline, image.row_u8(y) + 3 * x);
      }
    }
  }
}

// Returns the part of the tile that it drew on.
ImageView draw_tile(const ImageView& image, bool keeps_aspect, const Normalization& stretch,
                    const ImageView& tile, BufferPool& pool) {
  if (image.extent.width == 0 || image.extent.height == 0) return tile;
  const std::int64_t side = tile.extent.width;
  const std::int64_t longer = std::max(image.extent.width, image.extent.height);
  ImageRecipe recipe(image.extent);
  for (AxisRecipe* axis : {&recipe.x, &recipe.y}) {
    axis->scale(0, static_cast<double>(axis->size),
                keeps_aspect ? std::max<std::int64_t>(1, axis->size * side / longer) : side);
  }
  recipe.filter = Filter{longer < side ? FilterKind::nearest : FilterKind::linear};
  recipe.normalization = stretch;
  ViewSource source(image);
  ImageView drawn = tile.cropped(
      {(side - recipe.x.size) / 2, (side - recipe.y.size) / 2, recipe.x.size, recipe.y.size});
  render(recipe, source, drawn, pool);
  return drawn;
}

// The outputs of one sample lie side by side. `boxes` may be null.
Tensor contact_sheet(const std::vector<const Batch*>& batches, const Batch* boxes) {
  const std::int64_t outputs = std::ssize(batches);
  const std::int64_t samples = std::ssize(*batches.front());
  std::int64_t side = kSmallestTile;
  for (const Batch* batch : batches) {
    const Extent extent = as_rgb(*batch, 0).extent;
    side = std::min(kLargestTile, std::max({side, extent.width, extent.height}));
  }
  const auto per_row = static_cast<std::int64_t>(
      std::ceil(std::sqrt(static_cast<double>(samples) / static_cast<double>(outputs))));
  const std::int64_t pitch = side + kGap;
  Tensor sheet = Tensor::zeros(DType::uint8, {(samples + per_row - 1) / per_row * pitch + kGap,
                                              per_row * outputs * pitch + kGap, 3});
  std::ranges::fill(sheet.mutable_values<std::uint8_t>(), kBackground);
  BufferPool pool;
  for (std::int64_t output = 0; output < outputs; ++output) {
    const Normalization stretch = stretch_contrast(*batches[output]);
    for (std::int64_t sample = 0; sample < samples; ++sample) {
      const Region tile{(sample % per_row * outputs + output) * pitch + kGap,
                        sample / per_row * pitch + kGap, side, side};
      const ImageView image = as_rgb(*batches[output], sample);
      const ImageView drawn = draw_tile(image, batches[output]->spec.layout != "ft", stretch,
                                        ImageView::of(sheet).cropped(tile), pool);
      if (boxes != nullptr)
        outline_boxes((*boxes)[sample], boxes->spec.meaning, image.extent, drawn);
    }
  }
  return sheet;
}

}  // namespace

void preview(const PipelineRequest& request, const std::string& png_path) {
  const Registry& registry = request.registry;
  Graph graph = request.load();
  graph.batch_size = std::min(graph.batch_size, kMostSamples);
  RunOptions options = request.options;
  options.writes_shards = false;
  options.memory_budget_bytes = 1;  // Nothing ahead.
  Pipeline pipeline(std::move(graph), options, registry);
  const StepResult step = pipeline.to_host(pipeline.next().value_or(StepResult()));
  std::vector<const Batch*> images;
  std::deque<Batch> frames;
  const Batch* boxes = nullptr;
  for (const NamedBatch& output : step.outputs) {
    if (output.name == "boxes" && output.batch.spec.shape == Shape{kVaries, 4})
      boxes = &output.batch;
    if (is_image(output.batch.spec)) images.push_back(&output.batch);
    if (!is_clip(output.batch.spec)) continue;
    for (Batch& frame : frames_of(output.batch))
      images.push_back(&frames.emplace_back(std::move(frame)));
  }
  if (images.empty())
    throw GraphError(request.path +
                     ": no output is an image with layout HWC, CHW, HW or ft, or a clip");
  write_file(png_path, encode_png(contact_sheet(images, boxes)));
  fmt::print("contact sheet: {}\n", printable(png_path));
}

}  // namespace headrace::cli
