#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

// A value of a row. It may be several things at once: a cell of a CSV file is a text and perhaps a
// number, and a class label is a number and a name. If it is none, it is null.
struct Cell {
  // NaN counts as null.
  static Cell of_number(long double number);

  bool is_null() const { return !number && !text && !length; }

  std::optional<long double> number{};
  std::optional<std::string> text{};
  std::optional<std::int64_t> length{};  // Of a list, or of bytes that are no text.
};

// An expression over the named values of one row, such as `width >= 256 and lang in ('en', 'de')`.
// docs/datasets.md has its rules.
class RowExpression {
 public:
  // `argument` names it in messages. Throws GraphError, which names the column.
  RowExpression(std::string argument, std::string_view text);

  const std::vector<std::string>& names() const { return names_; }

  // `cells` has one for each name. These throw Error if an operation does not fit its operands.
  bool holds_for(std::span<const Cell> cells) const;
  // Null counts as 0.
  float number_for(std::span<const Cell> cells) const;

  struct Part;

 private:
  Cell evaluate(std::span<const Cell> cells) const;

  std::string argument_;
  std::vector<std::string> names_;
  std::shared_ptr<const Part> root_;
};

}  // namespace headrace
