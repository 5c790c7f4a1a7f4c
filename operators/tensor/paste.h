#pragma once

#include <vector>

#include "graph/schema.h"

namespace headrace {

// Those that `paste` and `bbox_paste` share, and then `more`.
inline std::vector<ArgumentSpec> paste_arguments(std::initializer_list<ArgumentSpec> more) {
  std::vector<ArgumentSpec> all = {
      arg::real("ratio", "The canvas's sides over the image's.")
          .within(1, 1000)
          .required()
          .per_sample(),
      arg::real("paste_x", "The image's place: 0 is left, 1 is right.", 0.5)
          .within(0, 1)
          .per_sample(),
      arg::real("paste_y", "The image's place: 0 is top, 1 is bottom.", 0.5)
          .within(0, 1)
          .per_sample()};
  all.insert(all.end(), more);
  return all;
}

}  // namespace headrace
