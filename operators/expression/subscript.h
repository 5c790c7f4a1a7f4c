#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/bound_node.h"
#include "kernels/expression/instruction.h"

namespace headrace {

Schema subscript_schema();

// Indexing and slicing by NumPy's rules, from a text such as "0, 2:$1, ::-1, ..., None".
class Subscript {
 public:
  // Throws GraphError.
  explicit Subscript(const BoundNode& node);

  const TensorSpec& result() const { return result_; }

  // Returns the shape of the result, and a view of its elements within `tensor`. `indices` are the
  // values of the operator's other inputs. Throws SampleError.
  std::pair<Shape, StridedView> select(const Tensor& tensor,
                                       const std::vector<std::int64_t>& indices) const;

 private:
  // One part of `start:stop:step`. It is a number, or the value of input `input` if that is above
  // 0. If it is neither, it was left out.
  struct Bound {
    std::optional<std::int64_t> number{};
    int input = 0;
  };
  struct Item {
    enum class Kind : std::uint8_t { index, slice, new_axis };

    Kind kind = Kind::slice;
    Bound start{};
    Bound stop{};
    Bound step{};
  };
  struct Range {
    std::int64_t start = 0;
    std::int64_t step = 1;
    std::int64_t count = 1;
  };

  static Item parse_item(std::string_view text, const BoundNode& node);
  static Range range_of(const Item& item, std::int64_t extent,
                        const std::vector<std::int64_t>& indices);
  void infer(const TensorSpec& input);

  std::vector<Item> items_;  // One for each axis of the input and for each new axis, in order.
  TensorSpec result_;
};

}  // namespace headrace
