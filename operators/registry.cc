#include "operators/registry.h"

#include "operators/families.h"

namespace headrace {

Registry Registry::builtin() {
  Registry registry;
  registry.is_on_every_node_ = true;
  add_basic_operators(registry);
  add_callback_operators(registry);
  add_crop_operators(registry);
  add_expression_operators(registry);
  add_coco_reader(registry);
  add_file_readers(registry);
  add_manifest_reader(registry);
  add_numpy_operators(registry);
  add_tfrecord_reader(registry);
  add_webdataset_reader(registry);
  add_audio_decoder(registry);
  add_image_encoders(registry);
  add_image_decoder(registry);
  add_random_operators(registry);
  add_remote_operators(registry);
  add_resize_operators(registry);
  add_source_operators(registry);
  add_writers(registry);
  registry.is_on_every_node_ = false;
  return registry;
}

void Registry::add(Schema schema, Factory factory) {
  std::string name = schema.name;
  if (is_on_every_node_ && schema.reach == Reach::embedder) schema.reach = Reach::nodes;
  schemas_.add(std::move(schema));
  factories_.emplace(std::move(name), std::move(factory));
}

std::unique_ptr<Operator> Registry::create(const BoundNode& node,
                                           const Resources& resources) const {
  try {
    return factories_.at(node.node.op)(node, resources);
  } catch (const std::exception& error) {
    throw GraphError(node.node.describe() + ": " + error.what());
  }
}

}  // namespace headrace
