#include "operators/registry.h"

#include "operators/families.h"

namespace headrace {
namespace {

class FunctionOperator final : public Operator {
 public:
  explicit FunctionOperator(std::function<void(SampleContext&)> run) : run_(std::move(run)) {}

  void run(SampleContext& sample) const override { run_(sample); }

 private:
  std::function<void(SampleContext&)> run_;
};

}  // namespace

Registry Registry::builtin() {
  Registry registry;
  registry.is_on_every_node_ = true;
  add_audio_sampling_operators(registry);
  add_basic_operators(registry);
  add_batch_operators(registry);
  add_blur_operator(registry);
  add_border_operator(registry);
  add_box_encoder(registry);
  add_box_geometry_operators(registry);
  add_box_operators(registry);
  add_callback_operators(registry);
  add_canvas_operators(registry);
  add_clahe_operator(registry);
  add_clip_operators(registry);
  add_coco_reader(registry);
  add_color_operators(registry);
  add_crop_operators(registry);
  add_edit_operators(registry);
  add_erasing_operator(registry);
  add_expression_operators(registry);
  add_file_readers(registry);
  add_fill_operators(registry);
  add_filter_operators(registry);
  add_image_decoder(registry);
  add_image_encoders(registry);
  add_index_shards_operator(registry);
  add_lerobot_reader(registry);
  add_manifest_reader(registry);
  add_matrix_operators(registry);
  add_mixing_operators(registry);
  add_mxnet_reader(registry);
  add_nemo_reader(registry);
  add_noise_operators(registry);
  add_normalize_operator(registry);
  add_numpy_operators(registry);
  add_parquet_reader(registry);
  add_pointwise_operators(registry);
  add_policy_operators(registry);
  add_random_operators(registry);
  add_read_file_operator(registry);
  add_reductions(registry);
  add_remote_operators(registry);
  add_resize_operators(registry);
  add_segmentation_operators(registry);
  add_shape_operators(registry);
  add_slice_operator(registry);
  add_source_operators(registry);
  add_spectrum_operators(registry);
  add_tensor_resize_operator(registry);
  add_tfrecord_reader(registry);
  add_timm_operator(registry);
  add_token_reader(registry);
  add_video_decoders(registry);
  add_video_reader(registry);
  add_warp_operators(registry);
  add_webdataset_reader(registry);
  add_writers(registry);
  add_compositions(registry);
  registry.is_on_every_node_ = false;
  return registry;
}

void Registry::add(Schema schema, Factory factory) {
  std::string name = schema.name;
  if (is_on_every_node_ && schema.reach == Reach::embedder) schema.reach = Reach::nodes;
  schema.plugin_digest = plugin_digest_;
  schemas_.add(std::move(schema));
  factories_.emplace(std::move(name), std::move(factory));
}

void Registry::add_function(Schema schema, std::function<void(SampleContext&)> run) {
  add(std::move(schema), running(std::move(run)));
}

Registry::Factory Registry::running(std::function<void(SampleContext&)> run) {
  return [run = std::move(run)](const BoundNode&, const Resources&) {
    return std::make_unique<FunctionOperator>(run);
  };
}

std::unique_ptr<StepOperator> Registry::create(const BoundNode& node,
                                               const Resources& resources) const {
  try {
    return factories_.at(node.vertex.op)(node.frame ? *node.frame : node, resources);
  } catch (const std::exception& error) {
    const std::string message = node.vertex.describe() + ": " + error.what();
    if (owner_of(error) == FaultOwner::machine) throw MachineError(message);
    throw GraphError(message);
  }
}

}  // namespace headrace
