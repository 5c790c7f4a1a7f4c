#pragma once

#include <optional>
#include <string>

#include "core/tensor.h"
#include "formats/parquet/blocks.h"
#include "formats/records/row_expression.h"

namespace headrace::parquet {

// What a column is given as. Its names are those of the reader's argument `types`.
struct OutputType {
  enum class Kind : std::uint8_t { number, label, bytes, text, json };

  // Throws GraphError.
  static OutputType named(const std::string& name);
  static OutputType usual_for(const Column& column);
  std::string name() const;
  TensorSpec spec() const;
  // The column at `path` under `root`, as this type reads it. Throws SampleError if it cannot.
  Column select(const Column& root, const std::string& path) const;

  Kind kind = Kind::json;
  DType dtype = DType::uint8;
  int lists = 0;  // How deep it is nested.
};

// The value of one column in one row.
struct RowValue {
  // A null number becomes `null_value`, and a null text or list empty. Without one, only a float
  // can be null, and is NaN. Throws SampleError for a value that does not fit the type.
  Tensor as(const OutputType& type, std::optional<double> null_value) const;
  Cell as_cell() const;

  const DecodedBlock& block;
  std::size_t column;
  std::int64_t row;
};

}  // namespace headrace::parquet
