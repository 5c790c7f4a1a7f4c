#include "core/npy.h"

#include <fmt/format.h>

namespace headrace {

std::string npy_header(DType dtype, const Shape& shape) {
  constexpr std::string_view kMagic("\x93NUMPY\x01\x00", 8);
  constexpr std::size_t kAlignment = 64;
  constexpr std::size_t kLongestExtent = 19;
  const char kind = name_of(dtype).front();  // NumPy's letters are b, u, i and f too.
  const std::int64_t size = size_of(dtype);
  std::string text = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 size == 1 ? '|' : '<', kind, size, fmt::join(shape, ", "),
                                 shape.rank() == 1 ? "," : "");
  if (shape.rank() > 0) text.append(kLongestExtent - std::to_string(shape[0]).size(), ' ');
  const std::size_t unpadded = kMagic.size() + 2 + text.size() + 1;
  text.append((kAlignment - unpadded % kAlignment) % kAlignment, ' ').push_back('\n');
  std::string header(kMagic);
  header += {static_cast<char>(text.size() & 0xff), static_cast<char>(text.size() >> 8)};
  return header + text;
}

std::string to_npy(const Tensor& tensor) {
  return npy_header(tensor.dtype(), tensor.shape()).append(tensor.chars());
}

}  // namespace headrace
