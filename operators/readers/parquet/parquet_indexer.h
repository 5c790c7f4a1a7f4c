#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "formats/parquet/row_values.h"
#include "graph/bound_node.h"

// What readers.parquet stores of a file, in one of two forms.
//
// - A row for each block, as BlockCache takes it. Only the footer is read for that.
// - If its records are to be shuffled and are mostly media, a row for each record: its number in
//   the file, and for each output a ValuePlace and what that says. The whole file is read for that.
//
// The findings are the names of the classes, for each column of labels.
namespace headrace {

enum class ValuePlace : std::uint8_t {
  here,      // A small value: its rank, its extents, and its bytes.
  bad,       // The reason.
  slice,     // The five numbers of a parquet::Slice.
  in_block,  // The block's first row, and a Block of that column alone.
};

std::vector<parquet::OutputType> output_types_of(const BoundNode& node);
std::optional<double> null_value_of(const BoundNode& node);

}  // namespace headrace
