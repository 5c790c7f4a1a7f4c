#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/dtype.h"
#include "core/shape.h"

namespace headrace {

// `automatic` appears only in graphs; planning settles it.
enum class Device : std::uint8_t { cpu, gpu, automatic };

const char* name_of(Device device);

// What the numbers on an edge stand for. Operators and loaders use it to treat the data correctly,
// for example to resize a mask without blending its classes.
enum class Meaning : std::uint8_t {
  none,
  class_label,
  mask,            // Each pixel is a class, so no two may be blended.
  text,            // The bytes of a string, in UTF-8.
  padded_objects,  // A row per object, padded so that all samples have the same number of rows.
  // From here on there is one row per object, and samples differ in how many they have.
  per_object,
  boxes_xywh,
  boxes_ltrb,
  boxes_xywh_ratio,
  boxes_ltrb_ratio,
};

const char* name_of(Meaning meaning);

inline bool is_per_object(Meaning meaning) { return meaning >= Meaning::per_object; }

// Boxes start with left and top. They end in right and bottom (ltrb) or in width and height (xywh),
// and count in shares of the image's size (ratio) or in pixels.
inline bool is_boxes(Meaning meaning) { return meaning >= Meaning::boxes_xywh; }
inline bool is_ratio(Meaning meaning) { return meaning >= Meaning::boxes_xywh_ratio; }
inline bool is_ltrb(Meaning meaning) {
  return meaning == Meaning::boxes_ltrb || meaning == Meaning::boxes_ltrb_ratio;
}
Meaning boxes_meaning(bool ltrb, bool ratio);

// What is known about every sample on an edge before any data is read.
struct TensorSpec {
  DType dtype = DType::uint8;
  Shape shape{};
  std::string layout{};  // One letter per axis, such as "HWC", or empty.
  Device device = Device::cpu;
  Meaning meaning = Meaning::none;

  bool operator==(const TensorSpec&) const = default;
};

// For example "uint8[?, ?, 3] HWC".
std::string to_string(const TensorSpec& spec);

// Shared ownership of some bytes. The last owner hands them back to where they came from.
using Buffer = std::shared_ptr<std::byte>;

// Throws Error past limits::kTensorBytes.
std::int64_t checked_bytes(DType dtype, const Shape& shape);

// A dense, row-major array. Copies share the elements and keep them alive.
class Tensor {
 public:
  Tensor() = default;
  Tensor(DType dtype, const Shape& shape, Buffer buffer, Device device = Device::cpu)
      : buffer_(std::move(buffer)), shape_(shape), dtype_(dtype), device_(device) {}

  // Zeroed, on the heap. Operators get pooled tensors from their SampleContext.
  static Tensor zeros(DType dtype, const Shape& shape);

  template <typename T>
  static Tensor of(const Shape& shape, std::span<const T> values) {
    Tensor tensor = zeros(dtype_of<T>(), shape);
    tensor.expect_elements(values.size());
    std::copy(values.begin(), values.end(), tensor.mutable_values<T>().begin());
    return tensor;
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Device device() const { return device_; }
  const Buffer& buffer() const { return buffer_; }
  std::int64_t size_bytes() const { return shape_.elements() * size_of(dtype_); }

  // True if it starts where `earlier` ends, in the same buffer.
  bool follows(const Tensor& earlier) const;

  // All access to elements throws Error on a GPU tensor, and unless T is the element type.
  std::span<const std::byte> bytes() const { return host_bytes(); }
  std::string_view chars() const {
    return {reinterpret_cast<const char*>(bytes().data()), bytes().size()};
  }
  std::span<std::byte> mutable_bytes() { return host_bytes(); }
  template <typename T>
  std::span<const T> values() const {
    return typed<const T>();
  }
  template <typename T>
  std::span<T> mutable_values() {
    return typed<T>();
  }

  // One element in row-major order, whatever the dtype.
  double number(std::int64_t index) const;
  // One entry of the outermost axis, sharing this tensor's elements.
  Tensor slice(std::int64_t index) const;

 private:
  template <typename T>
  std::span<T> typed() const {
    expect_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(host_bytes().data()), static_cast<std::size_t>(shape_.elements())};
  }
  std::span<std::byte> host_bytes() const;
  void expect_dtype(DType dtype) const;
  void expect_elements(std::size_t count) const;

  Buffer buffer_;
  Shape shape_{0};
  DType dtype_ = DType::uint8;
  Device device_ = Device::cpu;
};

}  // namespace headrace
