#pragma once

#include "operators/registry.h"

// Each family of built-in operators lives in one file and adds itself here.
namespace headrace {

void add_basic_operators(Registry& registry);
void add_crop_operators(Registry& registry);
void add_expression_operators(Registry& registry);
void add_file_reader(Registry& registry);
void add_image_decoder(Registry& registry);
void add_random_operators(Registry& registry);
void add_remote_operators(Registry& registry);
void add_resize_operators(Registry& registry);
void add_source_operators(Registry& registry);
void add_writers(Registry& registry);

// For a source whose dtype, shape and layout the user declares.
std::vector<ArgumentSpec> declared_spec_arguments();
std::vector<TensorSpec> declared_spec(const BoundNode& node);

// The `random_shuffle` argument of every reader.
ArgumentSpec shuffle_argument();

}  // namespace headrace
