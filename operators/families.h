#pragma once

#include "operators/registry.h"
#include "operators/schema_parts.h"

// Each family of built-in operators lives in one file and adds itself here.
namespace headrace {

void add_basic_operators(Registry& registry);
void add_callback_operators(Registry& registry);
void add_crop_operators(Registry& registry);
void add_expression_operators(Registry& registry);
void add_coco_reader(Registry& registry);
void add_file_readers(Registry& registry);
void add_manifest_reader(Registry& registry);
void add_numpy_operators(Registry& registry);
void add_tfrecord_reader(Registry& registry);
void add_webdataset_reader(Registry& registry);
void add_audio_decoder(Registry& registry);
void add_image_encoders(Registry& registry);
void add_image_decoder(Registry& registry);
void add_random_operators(Registry& registry);
void add_remote_operators(Registry& registry);
void add_resize_operators(Registry& registry);
void add_source_operators(Registry& registry);
void add_writers(Registry& registry);

// For readers.
ArgumentSpec shuffle_argument();
ArgumentSpec count_argument(const char* doc, bool required);
Dataset counted_dataset(const BoundNode& node);

}  // namespace headrace
