// Takes a window from bits to pixels a few rows at a time, so that all that lies between them stays
// in the processor's cache. The lanes decode some rows of MCUs together. Then each of those rows
// becomes samples, and those become a band of pixels.
//
// For example, take the pixel rows 20 to 49 of a file whose chroma has half the height, so that an
// MCU is 16 high. They need the rows of MCUs 1 to 3. Pixel row 31 blends the chroma rows 15 and 16,
// and 16 comes only with the next row of MCUs. So the bands are 20 to 30, 31 to 46, and 47 to 49,
// and each component keeps the samples of two rows of MCUs.

#include "kernels/jpeg/bands.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/jpeg/simd_samples.h"

namespace headrace::jpeg {
namespace {

// More coefficients at once keep the lanes busier, but fit the cache worse.
constexpr std::int64_t kBlocksAtOnce = 1024;
constexpr std::int64_t kMargin = simd::kOverrun;

constexpr std::int64_t padded(std::int64_t count, std::int64_t grain) {
  return (count + grain - 1) / grain * grain;
}

// One component's samples in the last two rows of MCUs.
class Plane {
 public:
  Plane(const Frame& frame, const Window& window, int component, BufferPool& pool)
      : grid_(frame.grids[component]),
        quantizer_(frame.quantizers[component]),
        columns_(window.x.blocks[component]),
        rows_(window.y.blocks[component]),
        pixels_(window.x.pixels),
        offsets_(padded(columns_.size(), simd::kBlocksTogether)),
        row_bytes_(padded(8 * std::ssize(offsets_), kMargin) + kMargin),
        ring_rows_(16 * grid_.y.blocks),
        buffer_(pool.take(kMargin + ring_rows_ * row_bytes_ + pixels_.size() + 3 * kMargin)),
        ring_(reinterpret_cast<std::uint8_t*>(buffer_.get()) + kMargin) {
    for (int index = 0; index < std::ssize(offsets_); ++index) {
      const int column = std::min(columns_.begin + index, columns_.end - 1);
      offsets_[index] = static_cast<std::int32_t>(
          kBlockSize *
          window.block_index(frame, component, column, window.y.mcus.begin * grid_.y.blocks));
    }
  }

  // `blocks` are the coefficients of that row of MCUs. False if one is out of range.
  bool add(int mcu_row, const std::int16_t* blocks) {
    for (int within = 0; within < grid_.y.blocks; ++within) {
      const int row = mcu_row * grid_.y.blocks + within;
      if (row < rows_.begin || row >= rows_.end) continue;
      std::uint8_t* samples = samples_of(8 * row);
      if (!simd::idct_row(blocks + std::int64_t{within} * grid_.x.blocks * kBlockSize, offsets_,
                          quantizer_, samples, row_bytes_)) {
        return false;
      }
      if (grid_.x.blends) repeat_edges(samples);
    }
    return true;
  }

  // The component's value for each pixel in the row `y` of the window. Valid until the next call.
  const std::uint8_t* pixel_row(int y) {
    const int first = grid_.x.near(pixels_.begin);
    const std::uint8_t* near = samples_of(grid_.y.near(y)) + (first - 8 * columns_.begin);
    if (grid_.x.step == 1 && !grid_.y.blends) return near;
    std::uint8_t* stretched = ring_ + ring_rows_ * row_bytes_;
    const int count = grid_.x.near(pixels_.end - 1) + 1 - first;
    if (grid_.x.blends || grid_.y.blends) {
      const std::uint8_t* far = samples_of(grid_.y.far(y)) + (first - 8 * columns_.begin);
      simd::blend_row(grid_, y, near, far, count, stretched);
    } else {
      for (std::int64_t x = 0; x < count; ++x)
        std::memset(stretched + x * grid_.x.step, near[x], 4);  // No step is longer.
    }
    return stretched + pixels_.begin % grid_.x.step;
  }

 private:
  std::uint8_t* samples_of(int row) const { return ring_ + row % ring_rows_ * row_bytes_; }

  // A pixel at the image's side blends its sample with itself.
  void repeat_edges(std::uint8_t* samples) const {
    const int end = std::min(grid_.x.count, 8 * columns_.end) - 8 * columns_.begin;
    for (int y = 0; y < 8; ++y, samples += row_bytes_) {
      samples[-1] = samples[0];
      samples[end] = samples[end - 1];
    }
  }

  const ComponentGrid& grid_;
  const Quantizer& quantizer_;
  Range columns_;  // These two count blocks.
  Range rows_;
  Range pixels_;
  std::vector<std::int32_t> offsets_;  // Of the first row of blocks in a row of MCUs.
  std::int64_t row_bytes_;
  int ring_rows_;
  Buffer buffer_;  // A margin, the ring of rows, and one row that is stretched to pixels.
  std::uint8_t* ring_;
};

// Turns rows of MCUs into bands.
class BandMaker {
 public:
  BandMaker(const Frame& frame, const Window& window, BufferPool& pool, const BandSink& sink)
      : window_(window),
        sink_(sink),
        mcu_height_(8 * frame.grids[0].y.blocks * frame.grids[0].y.step),
        next_row_(window.y.pixels.begin),
        // One more row is for the last band, and one lets vector loads run past the last pixel.
        band_(ImageView::take(
            pool, DType::uint8,
            {padded(window.x.pixels.size(), kMargin) + kMargin / 4, mcu_height_ + 2, 4})) {
    planes_.reserve(frame.component_count);
    for (int component = 0; component < frame.component_count; ++component) {
      planes_.emplace_back(frame, window, component, pool);
      if (frame.grids[component].y.blends) held_rows_ = 1;
    }
  }

  bool add(int mcu_row, const std::int16_t* blocks) {
    if (!std::ranges::all_of(planes_, [&](Plane& plane) { return plane.add(mcu_row, blocks); }))
      return false;
    const int end = mcu_row + 1 == window_.y.mcus.end
                        ? window_.y.pixels.end
                        : std::min((mcu_row + 1) * mcu_height_ - held_rows_, window_.y.pixels.end);
    if (end <= next_row_) return true;
    const int width = window_.x.pixels.size();
    for (int y = next_row_; y < end; ++y) {
      std::uint8_t* wide = band_.row_u8(y - next_row_);
      if (planes_.size() == 1) {
        simd::grey_to_rgb_row(planes_[0].pixel_row(y), width, wide);
      } else {
        simd::to_rgb_row(planes_[0].pixel_row(y), planes_[1].pixel_row(y), planes_[2].pixel_row(y),
                         width, wide);
      }
    }
    band_.extent = {width, end - next_row_, 3};
    sink_(band_, next_row_ - window_.y.pixels.begin);
    next_row_ = end;
    return true;
  }

 private:
  const Window& window_;
  const BandSink& sink_;
  int mcu_height_;
  int held_rows_ = 0;  // The pixel rows that wait for the next row of MCUs.
  int next_row_;
  ImageView band_;
  std::vector<Plane> planes_;
};

}  // namespace

bool decode_bands(const Frame& frame, const LaneDecoder& lanes, const Window& window,
                  const std::uint8_t* bytes, std::span<const Run> runs, BufferPool& pool,
                  const BandSink& sink) {
  const Range rows = window.y.mcus;
  const std::int64_t row_blocks = std::int64_t{window.x.mcus.size()} * frame.codes.block_count;
  const auto rows_at_once =
      static_cast<int>(std::clamp<std::int64_t>(kBlocksAtOnce / row_blocks, 1, rows.size()));
  const std::int64_t row_bytes = row_blocks * kBlockSize * std::int64_t{sizeof(std::int16_t)};
  const Buffer buffer = pool.take(rows_at_once * row_bytes);
  auto* blocks = reinterpret_cast<std::int16_t*>(buffer.get());
  BandMaker bands(frame, window, pool, sink);
  for (int top = rows.begin; top < rows.end; top += rows_at_once) {
    const int count = std::min(rows_at_once, rows.end - top);
    const auto end = std::ranges::lower_bound(runs, (top + count - rows.begin) * row_blocks, {},
                                              &Run::first_block);
    std::memset(blocks, 0, count * row_bytes);
    if (!lanes.decode(bytes, {runs.begin(), end}, blocks)) return false;
    runs = {end, runs.end()};
    for (int row = 0; row < count; ++row) {
      if (!bands.add(top + row, blocks + row * row_blocks * kBlockSize)) return false;
    }
  }
  return true;
}

}  // namespace headrace::jpeg
