// Names that stand for other operators. The builder adds those, so these never run.
#include <fmt/format.h>

#include <algorithm>

#include "operators/families.h"

namespace headrace {
namespace {

// A part that takes these of its arguments, or all of them.
OperatorPart part_of(const Registry& registry, const std::string& op,
                     const std::vector<std::string>& names = {}) {
  OperatorPart part{op};
  for (const ArgumentSpec& spec : registry.schemas().at(op)->arguments) {
    if (names.empty() || std::ranges::count(names, spec.name) > 0)
      part.arguments[spec.name] = spec.name;
  }
  return part;
}

void compose(Registry& registry, const std::string& name, std::vector<OperatorPart> parts) {
  const Schema& first = *registry.schemas().at(parts.front().op);
  const Schema& last = *registry.schemas().at(parts.back().op);
  Schema schema{.name = name,
                .min_inputs = first.min_inputs,
                .max_inputs = first.max_inputs == 0 ? 0 : last.max_inputs,
                .outputs = first.outputs,
                .name_outputs = first.name_outputs,
                .supports_gpu = last.supports_gpu};
  std::vector<std::string> ops;
  for (OperatorPart& part : parts) {
    ops.push_back(fmt::format("`{}`", part.op));
    for (ArgumentSpec spec : registry.schemas().at(part.op)->arguments) {
      const auto own = std::ranges::find(part.arguments, spec.name,
                                         [](const auto& pair) { return pair.second; });
      if (own == part.arguments.end()) continue;
      if (part.defaults.contains(spec.name)) spec.fallback = part.defaults.at(spec.name);
      spec.name = own->first;
      // Where two parts have an argument of one name, it is the first's.
      if (schema.find_argument(spec.name) != nullptr) {
        part.arguments.erase(own);
      } else {
        schema.arguments.push_back(std::move(spec));
      }
    }
  }
  schema.doc = fmt::format("Stands for {}.", fmt::join(ops, " and then "));
  schema.parts = std::move(parts);
  schema.infer = [](const BoundNode&) -> std::vector<TensorSpec> {
    throw GraphError("a graph holds its parts in its place; add it with a builder");
  };
  registry.add(std::move(schema), nullptr);
}

}  // namespace

void add_compositions(Registry& registry) {
  const auto part = [&](const char* op, const std::vector<std::string>& names = {}) {
    return part_of(registry, op, names);
  };
  const OperatorPart decode = part("decoders.image", {"output_type", "dtype", "adjust_orientation",
                                                      "strict", "max_pixels", "gpu_decoder"});
  compose(registry, "decoders.image_crop", {decode, part("crop")});
  compose(registry, "decoders.image_random_crop", {decode, part("random_area_crop")});
  compose(registry, "decoders.image_slice", {decode, part("slice")});
  compose(registry, "resize_crop_mirror",
          {part("resize"),
           part("crop"),
           {"flip", {{"mirror", "horizontal"}}, {{"horizontal", false}}}});
  compose(registry, "readers.video_resize", {part("readers.video"), part("resize")});
  compose(registry, "brightness",
          {part("brightness_contrast", {"brightness", "brightness_shift", "dtype"})});
  compose(registry, "contrast",
          {part("brightness_contrast", {"contrast", "contrast_center", "dtype"})});
  compose(registry, "hue", {part("color_twist", {"hue", "dtype"})});
  compose(registry, "saturation", {part("color_twist", {"saturation", "dtype"})});
  compose(registry, "io.file.read", {part("read_file")});
}

}  // namespace headrace
