#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor.h"

namespace headrace {

// Elements of one label that touch along an axis, and the box around them.
struct Blob {
  std::int64_t label = 0;
  Shape begin{};
  Shape end{};
};

// `labels` holds integers, and may have any rank from 1 on. Blobs come in the order of their first
// elements, and the background has none.
std::vector<Blob> find_blobs(const Tensor& labels, std::int64_t background);

}  // namespace headrace
