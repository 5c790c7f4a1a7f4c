#include "gpu/launch/render_job.h"

#include <algorithm>
#include <optional>

#include "kernels/image/fixed_point.h"

namespace headrace::gpu {
namespace {

std::int32_t narrow(std::int64_t value) { return static_cast<std::int32_t>(value); }

Pixels pixels_of(const ImageView& view) {
  return {view.origin, view.row_bytes, view.pixel_bytes, view.channel_bytes, view.dtype};
}

Kernel choose_kernel(const Sampling& sampling, DType target) {
  if (!sampling.taps || sampling.source.dtype != DType::uint8 || target == DType::bfloat16)
    return Kernel::render;
  if (target == DType::float32) return Kernel::resample_to_float32;
  if (target == DType::float16) return Kernel::resample_to_float16;
  return target == DType::int8 ? Kernel::resample_to_int8 : Kernel::resample_to_uint8;
}

std::vector<ChannelInfo> channel_info(const ImageRecipe& recipe) {
  std::vector<ChannelInfo> info(recipe.output_channels);
  for (std::size_t channel = 0; channel < recipe.fill_values.size(); ++channel)
    info[channel].fill = recipe.fill_values[channel];
  for (std::int64_t channel = 0; recipe.normalization && channel < recipe.channels; ++channel) {
    info[channel].mean = recipe.normalization->mean[channel];
    info[channel].factor = recipe.normalization->factor[channel];
  }
  return info;
}

std::vector<Run> runs_of(const Taps& taps) {
  std::vector<Run> runs(taps.size());
  for (std::size_t index = 0; index < runs.size(); ++index)
    runs[index] = {taps.first[index], taps.count[index]};
  return runs;
}

template <typename Convert>
auto weights_by_tap(const Taps& taps, const Convert& convert) {
  std::vector<decltype(convert(0.0))> weights(taps.size() * std::ranges::max(taps.count));
  for (std::int64_t index = 0; index < taps.size(); ++index) {
    std::int64_t slot = index;
    for (const double weight : taps.weights(index)) {
      weights[slot] = convert(weight);
      slot += taps.size();
    }
  }
  return weights;
}

// Regroups the vertical taps for the fused kernel. `rows` lists the source rows of each output row,
// but the kernel needs the reverse: the weights of each source row in the 8 output rows of a strip.
// Strips divide the whole target, padding included.
//
// For example, halve 32 rows with the antialiased linear filter. The first strip reads the source
// rows 0 to 16, and the second 15 to 31. Source row 4 has the weight 1/8 in output row 1 and 3/8 in
// output row 2, so its entry is {0, 1/8, 3/8, 0, 0, 0, 0, 0}, in fixed point.
void add_strips(const Taps& rows, RenderJob& job) {
  RenderTask& task = job.task;
  std::vector<Run> strips;
  std::vector<std::int32_t> source_rows;
  std::vector<StripWeights> weights;
  for (std::int32_t top = -task.inner_y; top < task.height - task.inner_y; top += kStripRows) {
    const std::int32_t begin = std::max(top, 0);
    const std::int32_t end = std::min(top + kStripRows, task.inner_height);
    const std::int64_t first = std::ssize(source_rows);
    // Output rows are visited in rising order of their source rows, even if the image is flipped.
    // That keeps the strip's entries sorted, so a source row that is read again is found by search.
    const bool flipped = begin < end && rows.first[begin] > rows.first[end - 1];
    for (std::int32_t step = 0; step < end - begin; ++step) {
      const std::int32_t y = flipped ? end - 1 - step : begin + step;
      std::int32_t source_row = rows.first[y];
      auto entry = std::lower_bound(source_rows.begin() + first, source_rows.end(), source_row) -
                   source_rows.begin();
      for (const double weight : rows.weights(y)) {
        if (entry == std::ssize(source_rows)) {
          source_rows.push_back(source_row);
          weights.emplace_back();
        }
        weights[entry++].of_row[y - top] = to_fixed_point(weight);
        ++source_row;
      }
    }
    strips.push_back({narrow(first), narrow(std::ssize(source_rows) - first)});
  }
  task.strips = job.table.add(strips);
  task.strip_rows = job.table.add(source_rows);
  task.strip_weights = job.table.add(weights);
}

}  // namespace

RenderJob make_render_job(const ImageRecipe& recipe, const Sampling& sampling,
                          const ImageView& target) {
  RenderJob job{.kernel = choose_kernel(sampling, target.dtype)};
  RenderTask& task = job.task;
  task = {.source = pixels_of(sampling.source),
          .target = pixels_of(target),
          .width = narrow(target.extent.width),
          .height = narrow(target.extent.height),
          .channels = narrow(target.extent.channels),
          .inner_x = narrow(recipe.x.pad_before),
          .inner_y = narrow(recipe.y.pad_before),
          .inner_width = narrow(recipe.x.size),
          .inner_height = narrow(recipe.y.size),
          .inner_channels = narrow(recipe.channels),
          .shift = recipe.normalization ? recipe.normalization->shift : 0,
          .normalizes = recipe.normalization.has_value(),
          .resamples = sampling.taps.has_value(),
          .channel_info = job.table.add(channel_info(recipe))};
  std::int64_t thread_rows = task.height;
  if (sampling.taps) {
    const auto& [columns, rows] = *sampling.taps;
    task.columns = job.table.add(runs_of(columns));
    if (job.kernel == Kernel::render) {
      const auto unchanged = [](double weight) { return weight; };
      task.column_weights = job.table.add(weights_by_tap(columns, unchanged));
      task.rows = job.table.add(runs_of(rows));
      task.row_weights = job.table.add(weights_by_tap(rows, unchanged));
    } else {
      task.fixed_column_weights = job.table.add(weights_by_tap(columns, to_fixed_point));
      add_strips(rows, job);
      thread_rows = (task.height + kStripRows - 1) / kStripRows;
    }
  }
  job.block_count = (thread_rows * task.width + kBlockThreads - 1) / kBlockThreads;
  return job;
}

}  // namespace headrace::gpu
