#pragma once

#include <string>
#include <vector>

#include "formats/video/clip_decoder.h"
#include "kernels/image/image_view.h"
#include "operators/sample_context.h"

// The outputs of the operators that give clips.
namespace headrace {

// Adds the argument `packed`, and has the planner set it.
Schema with_packed_frames(Schema schema);
// The spec of such an output, which is `frames` unless the vertex is `packed`.
TensorSpec packed_or(const BoundNode& node, TensorSpec frames);
// Makes that output of a packed clip. If it is not to stay packed, it is FHWC, or HWC for one
// frame.
void give_frames(std::string_view clip, int output, video::IdleDecoders& decoders,
                 SampleContext& sample);
// Throws SampleError unless `count` frames of that extent fit `spec`.
Shape checked_clip_shape(const TensorSpec& spec, std::int64_t count, Extent extent);

// The same, and adds the outputs that say more of a clip, with the arguments that ask for them.
// They follow the schema's own, of which the first is the frames.
Schema with_clip_outputs(Schema schema);
// `others` are the schema's own outputs after the frames.
std::vector<TensorSpec> infer_clip_outputs(const BoundNode& node, std::int64_t frame_count,
                                           std::vector<TensorSpec> others = {});
// Makes all but those others, of which there are `other_count`.
void give_clip(const video::ClipPlan& plan, const video::ClipPlan::ViewBytes& view, int other_count,
               video::IdleDecoders& decoders, SampleContext& sample);

}  // namespace headrace
