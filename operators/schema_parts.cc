#include "operators/schema_parts.h"

#include <fmt/format.h>

#include "core/error.h"

namespace headrace {

ArgumentSpec flag_argument(const char* name, const char* doc, bool fallback) {
  return {.name = name, .type = ArgumentType::flag, .doc = doc, .fallback = fallback};
}

void expect_file_bytes(const BoundNode& node) {
  if (node.inputs[0].dtype == DType::uint8 && node.inputs[0].shape.rank() == 1) return;
  throw GraphError(fmt::format("needs the bytes of a file, uint8[?], but its input is {}",
                               to_string(node.inputs[0])));
}

}  // namespace headrace
