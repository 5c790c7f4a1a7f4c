#include "operators/image/volumes.h"

#include <fmt/format.h>

namespace headrace {
namespace {

void refuse_volume_arguments(const BoundNode& node, const VolumeForm& form) {
  for (const ArgumentSpec& spec : node.schema->arguments) {
    const bool is_theirs = std::ranges::count(form.arguments, spec.name, &ArgumentSpec::name) > 0;
    const bool has_their_length =
        spec.volume_length > 0 && std::cmp_equal(node.length_of(spec.name), spec.volume_length);
    if (!node.has(spec.name) || !(is_theirs || has_their_length)) continue;
    throw GraphError(fmt::format(
        "argument '{}' is for a volume, with layout DHWC, CDHW or DHW, but its input is {}",
        spec.name, to_string(node.inputs[0])));
  }
}

}  // namespace

void add_with_volumes(Registry& registry, Schema schema, Registry::Factory for_images,
                      const VolumeForm& form) {
  schema.doc += " It also takes a volume.";
  schema.arguments.insert(schema.arguments.end(), form.arguments.begin(), form.arguments.end());
  schema.fuses = [](const BoundNode& node) { return !is_volume(node.inputs[0]); };
  schema.infer = [form, of_image = schema.infer](const BoundNode& node) {
    if (is_volume(node.inputs[0])) return std::vector{form.infer(node)};
    refuse_volume_arguments(node, form);
    return of_image(node);
  };
  registry.add(std::move(schema),
               [for_images = std::move(for_images), for_volumes = Registry::running(form.run)](
                   const BoundNode& node, const Resources& resources) {
                 return (is_volume(node.inputs[0]) ? for_volumes : for_images)(node, resources);
               });
}

void expect_three(const BoundNode& node, const std::string& argument) {
  if (node.has(argument) && node.length_of(argument) != 3) {
    throw GraphError(
        fmt::format("for a volume, argument '{}' needs a depth, a height and a width", argument));
  }
}

}  // namespace headrace
