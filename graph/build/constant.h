#pragma once

#include <map>
#include <string>

#include "core/tensor.h"
#include "graph/schema.h"
#include "graph/value.h"

// The operator that a literal becomes when it is used as an input or output.
namespace headrace {

inline constexpr const char* kConstantOp = "constant";

Schema constant_schema();

// A number, a flag or a flat list of them, as float32, int32 (int64 if needed) or bool.
// Throws GraphError for anything else.
Tensor literal_tensor(const Value& literal);

// The arguments of a constant vertex that gives `tensor`. `constant_tensor` does the reverse.
std::map<std::string, Value> constant_arguments(const Tensor& tensor);
Tensor constant_tensor(const BoundNode& node);

}  // namespace headrace
