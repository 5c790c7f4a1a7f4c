#include "kernels/jpeg/frame.h"

#include <algorithm>
#include <climits>

namespace headrace::jpeg {
namespace {

WindowAxis axis_for(const Frame& frame, SampleAxis ComponentGrid::*which, std::int64_t begin,
                    std::int64_t size) {
  const auto first = static_cast<int>(begin);
  const auto last = static_cast<int>(begin + size - 1);
  WindowAxis window{.pixels = {first, last + 1}, .mcus = {INT_MAX, 0}};
  for (int component = 0; component < frame.component_count; ++component) {
    const SampleAxis& axis = frame.grids[component].*which;
    const int first_block = std::min(axis.near(first), axis.far(first)) / 8;
    const int last_block = std::max(axis.near(last), axis.far(last)) / 8;
    window.blocks[component] = {first_block, last_block + 1};
    window.mcus = {std::min(window.mcus.begin, first_block / axis.blocks),
                   std::max(window.mcus.end, last_block / axis.blocks + 1)};
  }
  return window;
}

}  // namespace

Window Window::of(const Frame& frame, Region region, int mark_spacing) {
  Window window{axis_for(frame, &ComponentGrid::x, region.x, region.width),
                axis_for(frame, &ComponentGrid::y, region.y, region.height)};
  window.x.mcus.begin -= window.x.mcus.begin % mark_spacing;
  return window;
}

}  // namespace headrace::jpeg
