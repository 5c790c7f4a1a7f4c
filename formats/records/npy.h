#pragma once

#include <string>

#include "core/tensor.h"

// NumPy's file format. Version 1.0 is written, and 1.0 to 3.0 are read.
namespace headrace {

// Its length does not depend on the outermost extent, so a file can be appended to and its header
// rewritten.
std::string npy_header(DType dtype, const Shape& shape);

std::string to_npy(const Tensor& tensor);

struct NpyLayout {
  DType dtype = DType::uint8;
  Shape shape{};
  bool is_big_endian = false;
  bool is_column_major = false;
  std::int64_t data_offset = 0;

  // `head` is the start of a file of `file_bytes`. Throws SampleError unless that is whole.
  static NpyLayout parse(std::string_view head, std::int64_t file_bytes);
  // Fills `output`, which has this dtype and shape.
  void unpack(std::string_view data, Tensor& output) const;
};

}  // namespace headrace
