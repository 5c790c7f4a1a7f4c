#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/random.h"
#include "graph/bound_node.h"
#include "kernels/image/image_view.h"

namespace headrace {

// The defaults are the ImageNet recipe's.
struct WindowDistribution {
  std::array<double, 2> area{0.08, 1};             // Its share of the image.
  std::array<double, 2> aspect{3.0 / 4, 4.0 / 3};  // Width over height.
  std::int64_t attempts = 10;
};

// The arguments that describe a distribution, and the distribution that a vertex's arguments give.
// `window_distribution` throws GraphError if they are invalid.
std::vector<ArgumentSpec> window_arguments();
WindowDistribution window_distribution(const BoundNode& node);

// Draws a window as torchvision does: its area is uniform, and its aspect ratio log-uniform. If no
// attempt fits the image, it takes a central window.
Region choose_window(Extent image, const WindowDistribution& distribution, RandomStream& random);

}  // namespace headrace
