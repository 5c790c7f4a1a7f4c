#include "formats/records/npy.h"

#include <fmt/format.h>

#include <cstring>
#include <vector>

#include "core/error.h"
#include "core/system/text.h"

namespace headrace {
namespace {

constexpr std::size_t kLongestHeader = 1 << 16;

// What follows `'key':` in a Python dict.
std::string_view value_of(std::string_view dict, std::string_view key) {
  const std::size_t colon = dict.find(':', std::min(dict.find(key), dict.size()));
  if (colon == std::string_view::npos)
    throw SampleError(fmt::format("the .npy header has no '{}'", key));
  return trim(dict.substr(colon + 1));
}

// `code` is NumPy's name for a type, such as "f4".
DType dtype_of_code(std::string_view code) {
  if (code == "?") return DType::boolean;
  for (const std::string& name : dtype_names()) {
    const DType dtype = dtype_named(name);
    if (dtype != DType::bfloat16 && code == fmt::format("{}{}", name.front(), size_of(dtype)))
      return dtype;
  }
  throw SampleError(
      fmt::format("the array has NumPy's type {:?}; only plain numbers and bools are read", code));
}

Shape parse_shape(std::string_view tuple) {
  const std::size_t close = tuple.find(')');
  if (!tuple.starts_with('(') || close == std::string_view::npos)
    throw SampleError("the .npy header has no shape");
  std::vector<std::string> parts = split(tuple.substr(1, close - 1), ',');
  if (trim(parts.back()).empty()) parts.pop_back();
  if (parts.size() > limits::kRank)
    throw SampleError(fmt::format("the array has more than the limit of {} axes", limits::kRank));
  std::vector<std::int64_t> extents;
  for (const std::string& part : parts) {
    // Python 2 ended a long integer with L.
    extents.push_back(
        parse_number<std::int64_t>(trim(part.substr(0, part.find('L')))).value_or(-1));
    if (extents.back() < 0) throw SampleError("the .npy header has a damaged shape");
  }
  return Shape(extents);
}

void transpose_from_column_major(std::string_view data, Tensor& output) {
  const Shape& shape = output.shape();
  const std::int64_t size = size_of(output.dtype());
  std::vector<std::int64_t> strides(shape.rank(), size);
  for (int axis = shape.rank() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  std::vector<std::int64_t> place(shape.rank());
  std::byte* const start = output.mutable_bytes().data();
  std::int64_t target = 0;
  for (std::int64_t source = 0, end = output.size_bytes(); source < end; source += size) {
    std::memcpy(start + target, &data[source], size);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      target += strides[axis];
      if (++place[axis] < shape[axis]) break;
      target -= std::exchange(place[axis], 0) * strides[axis];
    }
  }
}

}  // namespace

NpyLayout NpyLayout::parse(std::string_view head, std::int64_t file_bytes) {
  if (head.starts_with("PK")) throw SampleError("it is a .npz archive, not a .npy file");
  if (!head.starts_with("\x93NUMPY") || head.size() < 12 || head[6] < 1 || head[6] > 3)
    throw SampleError(fmt::format("not a .npy file: it starts with {:?}", head.substr(0, 12)));
  const std::size_t length_bytes = head[6] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &head[8], length_bytes);
  const std::string_view dict = head.substr(8 + length_bytes, length);
  if (length > kLongestHeader || dict.size() < length)
    throw SampleError("the .npy header is cut short or too long");
  std::string_view code = value_of(dict, "descr");
  if (code.size() < 3 || code.front() == '[') throw SampleError("the array holds records");
  code = code.substr(1, code.find(code.front(), 2) - 1);
  const bool is_big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const std::string_view order = value_of(dict, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False"))
    throw SampleError("the .npy header's 'fortran_order' is neither True nor False");
  const NpyLayout layout{dtype_of_code(code), parse_shape(value_of(dict, "shape")), is_big_endian,
                         order.starts_with("True"),
                         static_cast<std::int64_t>(8 + length_bytes + length)};
  if (layout.shape.elements() > (file_bytes - layout.data_offset) / size_of(layout.dtype)) {
    throw SampleError(fmt::format("the file is cut short: {} bytes cannot hold {}", file_bytes,
                                  to_string(TensorSpec{layout.dtype, layout.shape})));
  }
  return layout;
}

void NpyLayout::unpack(std::string_view data, Tensor& output) const {
  const std::span<std::byte> bytes = output.mutable_bytes();
  if (bytes.empty()) return;
  if (is_column_major) {
    transpose_from_column_major(data, output);
  } else {
    std::memcpy(bytes.data(), data.data(), bytes.size());
  }
  const std::int64_t size = size_of(dtype);
  for (std::int64_t start = 0; is_big_endian && start < std::ssize(bytes); start += size)
    std::ranges::reverse(bytes.subspan(start, size));
  if (dtype != DType::boolean) return;
  for (std::byte& flag : bytes) flag = std::byte(flag != std::byte(0));
}

std::string npy_header(DType dtype, const Shape& shape) {
  constexpr std::string_view kMagic("\x93NUMPY\x01\x00", 8);
  constexpr std::size_t kAlignment = 64;
  constexpr std::size_t kLongestExtent = 19;
  if (dtype == DType::bfloat16) throw Error("a .npy file cannot hold bfloat16; cast it to float32");
  const char kind = name_of(dtype).front();  // Our names start with NumPy's letters: b, u, i, f.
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
