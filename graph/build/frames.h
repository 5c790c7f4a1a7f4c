#pragma once

#include "graph/bound_node.h"

// Image operators know nothing of clips. A vertex that is given one is checked as if it had been
// given one frame, and is then run for each:
//
//   the vertex        uint8[16, ?, ?, 3] FHWC  ->  float32[16, 3, 224, 224] FCHW
//   its `frame`       uint8[?, ?, 3] HWC       ->  float32[3, 224, 224] CHW
//
// Every frame starts the same random stream and reads the same arguments, so all are treated alike.
// An argument whose layout starts with F has a value for each frame instead.
namespace headrace {

inline bool is_clip(const TensorSpec& spec) {
  return spec.layout == "FHWC" || spec.layout == "FCHW" || spec.layout == "FHW";
}

// Its inputs must be bound.
bool runs_by_frame(const BoundNode& bound);

// Without its first axis.
TensorSpec frame_of(TensorSpec spec);
// Throws GraphError unless `frame` is an image.
TensorSpec clip_of(TensorSpec frame, std::int64_t frame_count);

}  // namespace headrace
