#include "formats/parquet/column.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "core/system/text.h"

namespace headrace::parquet {
namespace {

constexpr int kDeepestNesting = 100;

class SchemaReader {
 public:
  explicit SchemaReader(const std::vector<SchemaElement>& schema) : schema_(schema) {}

  // Takes the next element, and all below it.
  Column field(int definition, int repetition, int depth) {
    const SchemaElement& element = peek(0);
    if (element.repetition != Repetition::repeated)
      return content(definition + (element.repetition == Repetition::optional), repetition, depth);
    return {Column::Kind::list,
            element.name,
            definition,
            repetition + 1,
            {content(definition + 1, repetition + 1, depth + 1)}};
  }

  // The same, as if the element were required.
  Column content(int definition, int repetition, int depth) {
    if (depth > kDeepestNesting)
      throw SampleError(fmt::format("its columns are nested over {} deep", kDeepestNesting));
    const SchemaElement& element = peek(0);
    ++next_;
    Column column{.name = element.name, .definition = definition, .repetition = repetition};
    if (element.is_leaf) {
      column.type = element.type;
      column.chunk = leaf_count_++;
      return column;
    }
    const Logical logical = element.type.logical;
    if ((logical == Logical::list || logical == Logical::map) && element.child_count == 1 &&
        peek(0).repetition == Repetition::repeated) {
      column.kind = Column::Kind::list;
      column.children.push_back(item(element, definition + 1, ++column.repetition, depth + 1));
      return column;
    }
    if (element.child_count == 0) refuse_damage("a group of its schema is empty");
    column.kind = Column::Kind::structure;
    for (int child = 0; child < element.child_count; ++child)
      column.children.push_back(field(definition, repetition, depth + 1));
    return column;
  }

 private:
  const SchemaElement& peek(std::size_t ahead) const {
    if (next_ + ahead >= schema_.size()) refuse_damage("its schema is cut short");
    return schema_[next_ + ahead];
  }

  // The repeated group of a list usually only wraps the element. In older files it is the element,
  // and the format gives these rules to tell.
  Column item(const SchemaElement& list, int definition, int repetition, int depth) {
    const SchemaElement& group = peek(0);
    if (group.child_count == 1 && group.name != "array" && group.name != list.name + "_tuple" &&
        peek(1).repetition != Repetition::repeated) {
      ++next_;
      return field(definition, repetition, depth + 1);
    }
    Column column = content(definition, repetition, depth);
    if (list.type.logical == Logical::map && column.kind == Column::Kind::structure)
      column.kind = Column::Kind::pair;
    return column;
  }

  const std::vector<SchemaElement>& schema_;
  std::size_t next_ = 0;
  int leaf_count_ = 0;
};

Column around(const Column& outer, Column::Kind kind, Column inner) {
  Column column{kind, outer.name, outer.definition, outer.repetition};
  column.children.push_back(std::move(inner));
  return column;
}

// A name may itself hold dots, so a member whose name is all of `rest` goes first.
Column narrow(const Column& column, const std::string& rest, const std::string& path) {
  if (column.kind == Column::Kind::list)
    return around(column, column.kind, narrow(column.children[0], rest, path));
  std::vector<std::string> names;
  for (const Column& child : column.children) {
    if (child.name == rest) return around(column, Column::Kind::member, child);
    names.push_back(path.substr(0, path.size() - rest.size()) + child.name);
  }
  for (const Column& child : column.children) {
    if (child.kind == Column::Kind::leaf || !rest.starts_with(child.name + ".")) continue;
    return around(column, Column::Kind::member,
                  narrow(child, rest.substr(child.name.size() + 1), path));
  }
  throw SampleError(fmt::format("it has no column '{}'{}", path, suggestion(path, names)));
}

}  // namespace

Column Column::of_schema(const std::vector<SchemaElement>& schema) {
  Column root = SchemaReader(schema).content(0, 0, 0);
  if (root.kind != Kind::structure) refuse_damage("its schema has no root");
  return root;
}

Column Column::select(const std::string& path) const {
  Column selected = narrow(*this, path, path);
  selected.name = path;
  return selected;
}

Column Column::with_files_as_bytes() const {
  if (kind == Kind::list || kind == Kind::member)
    return around(*this, kind, children[0].with_files_as_bytes());
  const auto bytes = std::ranges::find(children, "bytes", &Column::name);
  const bool is_file = children.size() == 2 && bytes != children.end() &&
                       std::ranges::count(children, "path", &Column::name) == 1;
  return is_file ? around(*this, Kind::member, *bytes) : *this;
}

const Column* Column::only_leaf() const {
  if (kind == Kind::list || kind == Kind::member) return children[0].only_leaf();
  return kind == Kind::leaf ? this : nullptr;
}

void Column::add_leaves(std::vector<const Column*>& leaves) const {
  if (kind == Kind::leaf) leaves.push_back(this);
  for (const Column& child : children) child.add_leaves(leaves);
}

std::vector<const Column*> leaves_of(const std::vector<Column>& columns) {
  std::vector<const Column*> leaves;
  for (const Column& column : columns) column.add_leaves(leaves);
  return leaves;
}

void Column::write(RowWriter& out) const {
  out.add(static_cast<int>(kind)).add_text(name).add(definition).add(repetition);
  if (kind == Kind::leaf) {
    out.add(static_cast<int>(type.physical)).add(static_cast<int>(type.logical));
    out.add(type.fixed_bytes).add(type.bits).add(type.is_signed ? 1 : 0).add(type.scale);
  }
  if (kind == Kind::structure || kind == Kind::pair) out.add(std::ssize(children) - 1);
  for (const Column& child : children) child.write(out);
}

Column Column::read(RowReader& in, int depth) {
  if (depth > 2 * kDeepestNesting) refuse_damage("its index nests too deep");
  const auto next = [&](int most) { return static_cast<int>(in.count(most)); };
  Column column{static_cast<Kind>(next(4)), std::string(in.text()), next(UINT8_MAX),
                next(UINT8_MAX)};
  if (column.kind == Kind::leaf) {
    column.type = {static_cast<Physical>(next(7)),
                   static_cast<Logical>(next(6)),
                   next(INT32_MAX),
                   next(INT32_MAX),
                   next(1) == 1,
                   next(INT32_MAX)};
    return column;
  }
  const bool has_several = column.kind == Kind::structure || column.kind == Kind::pair;
  for (int more = has_several ? next(INT32_MAX) : 0; more >= 0; --more)
    column.children.push_back(read(in, depth + 1));
  return column;
}

}  // namespace headrace::parquet
