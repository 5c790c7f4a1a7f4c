#include "core/dtype.h"

#include <fmt/format.h>

#include <bit>

#include "core/error.h"

namespace headrace {

Half::Half(double value) : bits_(std::bit_cast<std::uint16_t>(static_cast<_Float16>(value))) {}

Half::operator double() const { return static_cast<double>(std::bit_cast<_Float16>(bits_)); }

const std::vector<std::string>& dtype_names() {
  static const std::vector<std::string> names = {
      "bool",   "uint8", "int8",    "uint16",  "int16",   "uint32",  "int32",
      "uint64", "int64", "float16", "float32", "float64", "bfloat16"};
  return names;
}

const std::string& name_of(DType dtype) { return dtype_names()[static_cast<std::size_t>(dtype)]; }

DType dtype_named(std::string_view name) {
  const auto& names = dtype_names();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw GraphError(fmt::format("unknown dtype '{}'", name));
  return static_cast<DType>(found - names.begin());
}

std::int64_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto zero) { return static_cast<std::int64_t>(sizeof(zero)); });
}

}  // namespace headrace
