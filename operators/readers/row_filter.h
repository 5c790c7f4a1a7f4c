#pragma once

#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "formats/records/row_expression.h"
#include "graph/bound_node.h"

namespace headrace {

// A reader's `where` and `bucket_by`.
class RowFilter {
 public:
  // Throws GraphError.
  explicit RowFilter(const BoundNode& node);
  // For a schema's `infer`.
  static void check(const BoundNode& node) { std::ignore = RowFilter(node); }
  // `names` says in the docs what the names of an expression stand for.
  static std::vector<ArgumentSpec> arguments(const std::string& names);

  bool is_set() const { return where_ || bucket_by_; }
  bool has_lengths() const { return bucket_by_.has_value(); }
  const std::vector<std::string>& names() const { return names_; }

  // `cells` has one for each name. These throw Error if an expression does not fit them.
  bool keeps(std::span<const Cell> cells) const { return !where_ || where_->holds_for(cells); }
  float length_of(std::span<const Cell> cells) const {
    return bucket_by_->number_for(cells.last(bucket_by_->names().size()));
  }
  // Both: if it keeps the row, it also adds any length to `lengths`.
  bool admits(std::span<const Cell> cells, std::vector<float>& lengths) const;

 private:
  std::optional<RowExpression> where_;
  std::optional<RowExpression> bucket_by_;
  std::vector<std::string> names_;  // Of the first, and then of the second.
};

}  // namespace headrace
