#include "operators/video/clip_outputs.h"

#include <fmt/format.h>

#include "formats/video/frame_images.h"

namespace headrace {
namespace {

// Each output, with the argument that asks for it.
constexpr std::array<std::pair<const char*, const char*>, 4> kOptionalOutputs = {
    {{"frame_numbers", "enable_frame_num"},
     {"times", "enable_timestamps"},
     {"audio", "enable_audio"},
     {"sample_rate", "enable_audio"}}};

}  // namespace

Schema with_packed_frames(Schema schema) {
  schema.arguments.push_back(arg::flag(
      "packed", "Gives frames as `decoders.clip` takes them. The planner sets it, and adds that."));
  schema.unpacked_by = "decoders.clip";
  return schema;
}

TensorSpec packed_or(const BoundNode& node, TensorSpec frames) {
  return node.flag("packed") ? TensorSpec{DType::uint8, {kVaries}} : std::move(frames);
}

Shape checked_clip_shape(const TensorSpec& spec, std::int64_t count, Extent extent) {
  Shape shape{extent.height, extent.width, extent.channels};
  if (spec.shape.rank() == 4 || count != 1) shape = shape.with_outer(count);
  if (spec.shape.admits(shape)) return shape;
  throw SampleError(fmt::format("its frames have shape {}, but should have {}", to_string(shape),
                                to_string(spec.shape)));
}

void give_frames(std::string_view clip, int output, video::IdleDecoders& decoders,
                 SampleContext& sample) {
  if (sample.node().flag("packed")) return sample.set_output(output, clip);
  const TensorSpec& spec = sample.node().outputs[output];
  std::vector<std::unique_ptr<ImageSource>> images =
      decode_images(video::PackedClip::parse(clip), spec.dtype, decoders, sample.pool());
  const Extent extent = images.front()->extent();
  const Tensor& frames =
      sample.allocate_output(output, checked_clip_shape(spec, std::ssize(images), extent));
  for (std::int64_t frame = 0; frame < std::ssize(images); ++frame) {
    render(ImageRecipe(extent), *images[frame],
           ImageView::of(spec.shape.rank() == 4 ? frames.slice(frame) : frames), sample.pool());
    images[frame].reset();
  }
}

Schema with_clip_outputs(Schema schema) {
  schema.arguments.insert(
      schema.arguments.end(),
      {arg::text("dtype", "uint16 keeps all of 10 or 12 bits. White is the type's highest value.",
                 "uint8")
           .one_of({"uint8", "uint16"}),
       arg::flag("enable_frame_num", "Gives `frame_numbers`, in int32, with -1 for a black one."),
       arg::flag("enable_timestamps",
                 "Gives `times`, in seconds from the video's first frame, in float64."),
       arg::flag("enable_audio",
                 "Gives the clip's `audio` and its `sample_rate`, as `decoders.audio` would.")});
  schema.name_outputs = [own = schema.outputs](const Schema& self, const Vertex& vertex) {
    std::vector<std::string> names = own;
    for (const auto& [name, argument] : kOptionalOutputs) {
      if (self.value_in(vertex, argument) == Value(true)) names.emplace_back(name);
    }
    return names;
  };
  for (const auto& [name, argument] : kOptionalOutputs) schema.outputs.emplace_back(name);
  schema.treatment = Treatment::states;
  return with_packed_frames(std::move(schema));
}

std::vector<TensorSpec> infer_clip_outputs(const BoundNode& node, std::int64_t frame_count,
                                           std::vector<TensorSpec> others) {
  std::vector<TensorSpec> specs = std::move(others);
  specs.insert(specs.begin(), packed_or(node, {dtype_named(node.text("dtype")),
                                               {frame_count, kVaries, kVaries, 3},
                                               "FHWC"}));
  if (node.flag("enable_frame_num")) specs.push_back({DType::int32, {frame_count}});
  if (node.flag("enable_timestamps")) specs.push_back({DType::float64, {frame_count}});
  if (node.flag("enable_audio"))
    specs.insert(specs.end(), {{DType::float32, {kVaries, kVaries}}, {DType::float32}});
  return specs;
}

void give_clip(const video::ClipPlan& plan, const video::ClipPlan::ViewBytes& view, int other_count,
               video::IdleDecoders& decoders, SampleContext& sample) {
  const BoundNode& node = sample.node();
  give_frames(plan.pack(view), 0, decoders, sample);
  int output = 1 + other_count;
  const Shape per_frame{std::ssize(plan.frames())};
  if (node.flag("enable_frame_num")) {
    std::ranges::transform(
        plan.frames(),
        sample.allocate_output(output++, per_frame).mutable_values<std::int32_t>().begin(),
        saturate_cast<std::int32_t, std::int64_t>);
  }
  if (node.flag("enable_timestamps")) sample.set_output<double>(output++, per_frame, plan.times());
  if (!node.flag("enable_audio")) return;
  const Sound sound = plan.sound(view, sample.pool());
  sample.set_output<float>(output, {sound.frames(), sound.channels}, sound.samples);
  sample.set_output<float>(output + 1, {}, std::array{static_cast<float>(sound.rate)});
}

}  // namespace headrace
