#include "operators/readers/row_filter.h"

#include "core/limits.h"

namespace headrace {

RowFilter::RowFilter(const BoundNode& node) {
  const auto parse = [&](const char* argument, std::optional<RowExpression>& expression) {
    if (!node.has(argument)) return;
    expression.emplace(argument, node.text(argument));
    names_.insert(names_.end(), expression->names().begin(), expression->names().end());
  };
  parse("where", where_);
  parse("bucket_by", bucket_by_);
}

std::vector<ArgumentSpec> RowFilter::arguments(const std::string& names) {
  return {
      arg::text("where",
                "An expression over " + names + ". Only records for which it is true count."),
      arg::text("bucket_by",
                "Such an expression for a record's length. Records of similar lengths then come "
                "together."),
      arg::integer("bucket_size",
                   "How many come together. Make it a multiple of the samples that all ranks "
                   "take in a step.",
                   256)
          .within(1, limits::kBatchSize)};
}

bool RowFilter::admits(std::span<const Cell> cells, std::vector<float>& lengths) const {
  if (!keeps(cells)) return false;
  if (has_lengths()) lengths.push_back(length_of(cells));
  return true;
}

}  // namespace headrace
