#pragma once

#include <array>
#include <cstdint>

#include "kernels/image/image_view.h"
#include "kernels/jpeg/huffman.h"
#include "kernels/jpeg/samples.h"

namespace headrace::jpeg {

// All that a file's header says about how to decode it, as plain data that a GPU can take.
struct Frame {
  McuCodes codes{};
  int component_count = 0;  // 1 for grey, or 3 for YCbCr.
  std::array<ComponentGrid, 3> grids{};
  std::array<Quantizer, 3> quantizers{};
};

struct Range {
  constexpr int size() const { return end - begin; }

  int begin = 0;
  int end = 0;
};

// What must be decoded for some pixels, along one axis.
struct WindowAxis {
  Range pixels{};
  // For each component, the blocks that hold the pixels' near and far samples.
  std::array<Range, 3> blocks{};
  Range mcus{};
};

// The coefficients of a window are those of its MCUs, row by row, in the order of the file.
struct Window {
  // The MCUs start at a column that is a multiple of `mark_spacing`.
  static Window of(const Frame& frame, Region region, int mark_spacing);

  constexpr int block_count(int component) const {
    return x.blocks[component].size() * y.blocks[component].size();
  }
  // The place among the coefficients of a component's block, given its place in the image.
  constexpr std::int64_t block_index(const Frame& frame, int component, int column, int row) const {
    const ComponentGrid& grid = frame.grids[component];
    const std::int64_t mcu = std::int64_t{row / grid.y.blocks - y.mcus.begin} * x.mcus.size() +
                             (column / grid.x.blocks - x.mcus.begin);
    return mcu * frame.codes.block_count + grid.first_block +
           (row % grid.y.blocks * grid.x.blocks + column % grid.x.blocks);
  }

  WindowAxis x{};
  WindowAxis y{};
};

}  // namespace headrace::jpeg
