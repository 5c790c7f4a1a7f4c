#pragma once

#include <string>

#include "core/tensor.h"

// NumPy's file format. Version 1.0 is written, and 1.0 to 3.0 are read.
namespace headrace {

// The header's length does not depend on the outermost extent, so a file can be appended to and its
// header then rewritten in place.
std::string npy_header(DType dtype, const Shape& shape);

std::string to_npy(const Tensor& tensor);

struct NpyLayout {
  DType dtype = DType::uint8;
  Shape shape{};
  bool is_big_endian = false;
  bool is_column_major = false;
  std::int64_t data_offset = 0;

  // `head` is the start of a file that is `file_bytes` long. Throws SampleError if the header is
  // bad, or if the file is too short for its array.
  static NpyLayout parse(std::string_view head, std::int64_t file_bytes);
  // Fills `output`, which has this dtype and shape.
  void unpack(std::string_view data, Tensor& output) const;
};

}  // namespace headrace
