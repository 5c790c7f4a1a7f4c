#include "graph/build/frames.h"

#include "core/error.h"

namespace headrace {

bool runs_by_frame(const BoundNode& bound) {
  const Schema& schema = *bound.schema;
  if (bound.inputs.empty() || !is_clip(bound.inputs[0]) || schema.mixes_batch) return false;
  return schema.takes_frames || (schema.takes_image && schema.takes_image(bound));
}

TensorSpec frame_of(TensorSpec spec) {
  spec.shape = Shape(std::span(spec.shape.begin() + 1, spec.shape.end()));
  spec.layout.erase(0, 1);
  return spec;
}

TensorSpec clip_of(TensorSpec frame, std::int64_t frame_count) {
  frame.shape = frame.shape.with_outer(frame_count);
  frame.layout.insert(frame.layout.begin(), 'F');
  if (!is_clip(frame))
    throw GraphError("takes one image, but its input is a clip; `element_extract` gives a frame");
  return frame;
}

}  // namespace headrace
