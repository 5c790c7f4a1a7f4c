#pragma once

#include "operators/registry.h"
#include "operators/schema_parts.h"

// Each family of built-in operators lives in one file and adds itself here.
namespace headrace {

void add_audio_sampling_operators(Registry& registry);
void add_basic_operators(Registry& registry);
void add_batch_operators(Registry& registry);
void add_blur_operator(Registry& registry);
void add_border_operator(Registry& registry);
void add_box_encoder(Registry& registry);
void add_box_geometry_operators(Registry& registry);
void add_box_operators(Registry& registry);
void add_callback_operators(Registry& registry);
void add_canvas_operators(Registry& registry);
void add_clahe_operator(Registry& registry);
void add_clip_operators(Registry& registry);
void add_coco_reader(Registry& registry);
void add_color_operators(Registry& registry);
void add_crop_operators(Registry& registry);
void add_edit_operators(Registry& registry);
void add_erasing_operator(Registry& registry);
void add_expression_operators(Registry& registry);
void add_file_readers(Registry& registry);
void add_fill_operators(Registry& registry);
void add_filter_operators(Registry& registry);
void add_image_decoder(Registry& registry);
void add_image_encoders(Registry& registry);
void add_index_shards_operator(Registry& registry);
void add_lerobot_reader(Registry& registry);
void add_manifest_reader(Registry& registry);
void add_matrix_operators(Registry& registry);
void add_mixing_operators(Registry& registry);
void add_mxnet_reader(Registry& registry);
void add_nemo_reader(Registry& registry);
void add_noise_operators(Registry& registry);
void add_normalize_operator(Registry& registry);
void add_numpy_operators(Registry& registry);
void add_parquet_reader(Registry& registry);
void add_pointwise_operators(Registry& registry);
void add_policy_operators(Registry& registry);
void add_random_operators(Registry& registry);
void add_read_file_operator(Registry& registry);
void add_reductions(Registry& registry);
void add_remote_operators(Registry& registry);
void add_resize_operators(Registry& registry);
void add_segmentation_operators(Registry& registry);
void add_shape_operators(Registry& registry);
void add_slice_operator(Registry& registry);
void add_source_operators(Registry& registry);
void add_spectrum_operators(Registry& registry);
void add_tensor_resize_operator(Registry& registry);
void add_tfrecord_reader(Registry& registry);
void add_timm_operator(Registry& registry);
void add_token_reader(Registry& registry);
void add_video_decoders(Registry& registry);
void add_video_reader(Registry& registry);
void add_warp_operators(Registry& registry);
void add_webdataset_reader(Registry& registry);
void add_writers(Registry& registry);
// It comes last, since it needs the others.
void add_compositions(Registry& registry);

// Shared by the sources that have the arguments `random_shuffle` and `count`.
ArgumentSpec shuffle_argument();
arg::Builder count_argument(const char* doc);
Dataset counted_dataset(const BoundNode& node);

}  // namespace headrace
