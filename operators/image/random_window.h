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

// The arguments that describe a distribution, and what a node's say. That throws GraphError.
std::vector<ArgumentSpec> window_arguments();
WindowDistribution window_distribution(const BoundNode& node);

// As in torchvision: an even area, a log-even aspect, and a central window if no attempt fits.
Region choose_window(Extent image, const WindowDistribution& distribution, RandomStream random);

}  // namespace headrace
