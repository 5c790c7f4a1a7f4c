#include "core/tensor.h"

#include <fmt/format.h>

#include <array>
#include <vector>

#include "core/error.h"

namespace headrace {

const char* name_of(Device device) {
  if (device == Device::automatic) return "auto";
  return device == Device::gpu ? "gpu" : "cpu";
}

const char* name_of(Meaning meaning) {
  return std::array{"none",
                    "class_label",
                    "mask",
                    "text",
                    "padded_objects",
                    "per_object",
                    "boxes_xywh",
                    "boxes_ltrb",
                    "boxes_xywh_ratio",
                    "boxes_ltrb_ratio"}
      .at(static_cast<std::size_t>(meaning));
}

Meaning boxes_meaning(bool ltrb, bool ratio) {
  if (ratio) return ltrb ? Meaning::boxes_ltrb_ratio : Meaning::boxes_xywh_ratio;
  return ltrb ? Meaning::boxes_ltrb : Meaning::boxes_xywh;
}

std::string to_string(const TensorSpec& spec) {
  return fmt::format("{}{}{}{}", name_of(spec.dtype), to_string(spec.shape),
                     spec.layout.empty() ? "" : " ", spec.layout);
}

std::int64_t checked_bytes(DType dtype, const Shape& shape) {
  if (!shape.is_fixed()) {
    throw Error(fmt::format("shape {} has a negative extent", to_string(shape)));
  }
  if (shape.elements() > limits::kTensorBytes / size_of(dtype)) {
    throw Error(fmt::format("{}{} is larger than the limit of {} GiB", name_of(dtype),
                            to_string(shape), limits::kTensorBytes >> 30));
  }
  return shape.elements() * size_of(dtype);
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  const auto storage = std::make_shared<std::vector<std::byte>>(checked_bytes(dtype, shape));
  return {dtype, shape, Buffer(storage, storage->data())};
}

double Tensor::number(std::int64_t index) const {
  return visit_dtype(dtype_,
                     [&]<typename T>(T) { return static_cast<double>(values<T>()[index]); });
}

Tensor Tensor::slice(std::int64_t index) const {
  const Shape inner(std::span(shape_.begin() + 1, shape_.end()));
  const std::int64_t offset = index * inner.elements() * size_of(dtype_);
  return {dtype_, inner, Buffer(buffer_, buffer_.get() + offset), device_};
}

bool Tensor::follows(const Tensor& earlier) const {
  const bool same_owner =
      !buffer_.owner_before(earlier.buffer_) && !earlier.buffer_.owner_before(buffer_);
  return same_owner && earlier.buffer_.get() + earlier.size_bytes() == buffer_.get();
}

std::span<std::byte> Tensor::host_bytes() const {
  if (device_ != Device::cpu)
    throw Error("the host cannot read a tensor on the GPU; download it first");
  return {buffer_.get(), static_cast<std::size_t>(size_bytes())};
}

void Tensor::expect_dtype(DType dtype) const {
  if (dtype != dtype_) {
    throw Error(fmt::format("a {} tensor was read as {}", name_of(dtype_), name_of(dtype)));
  }
}

void Tensor::expect_elements(std::size_t count) const {
  if (std::cmp_not_equal(count, shape_.elements())) {
    throw Error(fmt::format("{} values do not fill shape {}", count, to_string(shape_)));
  }
}

}  // namespace headrace
