#pragma once

#include <string>

#include "core/tensor.h"

// NumPy's file format, version 1.0.
namespace headrace {

// Its length does not depend on the outermost extent, so a file can be appended to and its header
// rewritten.
std::string npy_header(DType dtype, const Shape& shape);

std::string to_npy(const Tensor& tensor);

}  // namespace headrace
