#pragma once

#include "operators/registry.h"

// A volume has the layout DHWC, CDHW or DHW. Some image operators have a second form for it.
namespace headrace {

inline bool is_volume(const TensorSpec& spec) {
  return spec.layout == "DHWC" || spec.layout == "CDHW" || spec.layout == "DHW";
}

// The axes of depth, height and width are this one and the next two.
inline int depth_axis(const BoundNode& node) { return node.inputs[0].layout == "CDHW" ? 1 : 0; }

struct VolumeForm {
  std::vector<ArgumentSpec> arguments{};  // Those that an image does not take.
  TensorSpec (*infer)(const BoundNode&) = nullptr;
  void (*run)(SampleContext&) = nullptr;
};

// `schema` and `for_images` describe the operator as it is for images.
void add_with_volumes(Registry& registry, Schema schema, Registry::Factory for_images,
                      const VolumeForm& form);

// Throws GraphError if that list is given, but not for depth, height and width.
void expect_three(const BoundNode& node, const std::string& argument);

}  // namespace headrace
