#pragma once

#include <string>
#include <vector>

#include "formats/parquet/metadata.h"
#include "formats/records/row_codec.h"

namespace headrace::parquet {

// A column as its reader thinks of it, without the groups that the format wraps around a list.
//
// Only leaves are stored. Each entry of a leaf has two levels. The definition level counts how many
// of the optional and repeated things above it are there, and the repetition level says at which
// list it goes on, or is 0 for a new row. In an optional list of optional numbers:
//
//   row           [1, null]   []   null
//   definition     3   2      1    0
//   repetition     0   1      0    0
struct Column {
  enum class Kind : std::uint8_t {
    leaf,
    list,
    structure,
    pair,    // An entry of a map.
    member,  // A struct that stands for the one member that was asked for.
  };

  // The root: a struct of all the file's columns.
  static Column of_schema(const std::vector<SchemaElement>& schema);
  // The part of the root that a name such as `objects.box` stands for. Throws SampleError, with a
  // suggestion, if there is none.
  Column select(const std::string& path) const;
  // With each `struct<bytes, path>`, in which `datasets` keeps a file, standing for its bytes.
  Column with_files_as_bytes() const;

  // The leaf under its lists and members, or null if it has a struct.
  const Column* only_leaf() const;
  void add_leaves(std::vector<const Column*>& leaves) const;

  void write(RowWriter& out) const;
  static Column read(RowReader& in, int depth = 0);

  Kind kind = Kind::leaf;
  std::string name{};
  int definition = 0;  // From this level on, it is not null. A list has elements above it.
  int repetition = 0;  // The lists around it, and itself if it is one.
  std::vector<Column> children{};
  ValueType type{};
  int chunk = 0;  // Of a leaf, in each row group.
};

// In the order of the columns, and within each in that of its members.
std::vector<const Column*> leaves_of(const std::vector<Column>& columns);

}  // namespace headrace::parquet
