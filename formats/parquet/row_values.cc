#include "formats/parquet/row_values.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "core/system/json.h"
#include "core/system/text.h"

namespace headrace::parquet {
namespace {

constexpr std::string_view kListOf = "list of ";
constexpr std::array kKindNames = {"", "class", "bytes", "text", "json"};

// Nothing for bytes and texts.
std::optional<DType> dtype_of_leaf(const ValueType& type) {
  using enum DType;
  if (type.logical == Logical::decimal) return float64;
  if (type.logical == Logical::float16 && type.physical == Physical::fixed && type.fixed_bytes == 2)
    return float16;
  if (type.physical == Physical::int32 && type.bits == 8) return type.is_signed ? int8 : uint8;
  if (type.physical == Physical::int32 && type.bits == 16) return type.is_signed ? int16 : uint16;
  if (type.physical >= Physical::bytes) return std::nullopt;
  return std::array{
      boolean, type.is_signed ? int32 : uint32, type.is_signed ? int64 : uint64, int64, float32,
      float64}
      .at(static_cast<std::size_t>(type.physical));
}

// A decimal's digits, without its point.
__int128_t digits_of(const Values& values, std::int64_t index) {
  constexpr int kMostDigits = 38;
  const std::string_view bytes = values.bytes(index);
  if (bytes.size() > sizeof(__int128_t) || values.type.scale > kMostDigits)
    throw SampleError("it uses a DECIMAL of over 38 digits, which is not supported");
  if (values.type.physical == Physical::int32) return values.at<std::int32_t>(index);
  if (values.type.physical == Physical::int64) return values.at<std::int64_t>(index);
  __uint128_t digits = !bytes.empty() && (bytes[0] & 0x80) != 0 ? ~__uint128_t{0} : 0;
  for (const char byte : bytes) digits = digits << 8 | static_cast<std::uint8_t>(byte);
  return static_cast<__int128_t>(digits);
}

// Spark's timestamp is the nanoseconds of a day, and then that day's Julian number.
long double nanoseconds_of(const Values& values, std::int64_t index) {
  constexpr long double kJulianEpoch = 2'440'588;
  std::int32_t day = 0;
  values.bytes(index).copy(reinterpret_cast<char*>(&day), sizeof(day), sizeof(std::int64_t));
  return (day - kJulianEpoch) * 86'400e9L + values.at<std::int64_t>(index);
}

long double number_at(const Values& values, std::int64_t index) {
  const ValueType& type = values.type;
  if (type.logical == Logical::decimal) {
    const auto digits = static_cast<long double>(digits_of(values, index));
    return static_cast<double>(digits / std::pow(10.0L, type.scale));
  }
  if (type.physical == Physical::int96) return nanoseconds_of(values, index);
  if (type.physical == Physical::boolean) return values.at<std::uint8_t>(index);
  if (type.physical == Physical::fixed) return static_cast<double>(values.at<Half>(index));
  if (type.physical == Physical::float32) return values.at<float>(index);
  if (type.physical == Physical::float64) return values.at<double>(index);
  if (type.physical == Physical::int32 && type.is_signed) return values.at<std::int32_t>(index);
  if (type.physical == Physical::int32) return values.at<std::uint32_t>(index);
  if (type.is_signed) return values.at<std::int64_t>(index);
  return values.at<std::uint64_t>(index);
}

struct Cursor {
  const LeafRows* leaf;
  LeafRows::Start next;
  std::uint32_t end;
};

// Puts a row's value together from the levels of its leaves, and tells `sink` its parts in order.
template <typename Sink>
class Assembler {
 public:
  Assembler(const RowValue& value, Sink& sink) : sink_(sink) {
    for (const LeafRows& leaf : value.block.leaves(value.column))
      cursors_.push_back({&leaf, leaf.starts[value.row], leaf.starts[value.row + 1].entry});
  }

  // These two return the first leaf after those of `column`. Where a value is null or an empty
  // list, each leaf below it has one entry.
  std::size_t pass(const Column& column, std::size_t leaf) {
    if (column.kind == Column::Kind::leaf) ++cursors_[leaf++].next.entry;
    for (const Column& child : column.children) leaf = pass(child, leaf);
    return leaf;
  }

  std::size_t visit(const Column& column, std::size_t leaf) {
    Cursor& head = cursors_[leaf];
    if (head.next.entry >= head.end) refuse_damage("the members of a column do not line up");
    const int definition = head.leaf->definition(head.next.entry);
    if (definition < column.definition) {
      sink_.null(column);
      return pass(column, leaf);
    }
    if (column.kind == Column::Kind::member) return visit(column.children[0], leaf);
    if (column.kind == Column::Kind::leaf) {
      sink_.value(head.leaf->values, head.next.value++);
      return pass(column, leaf);
    }
    sink_.open(column);
    std::size_t after = leaf;
    std::int64_t count = 0;
    if (column.kind != Column::Kind::list) {
      for (const Column& child : column.children) {
        sink_.item(column, child, count++);
        after = visit(child, after);
      }
    } else if (definition == column.definition) {
      after = pass(column, leaf);
    } else {
      do {
        sink_.item(column, column.children[0], count++);
        after = visit(column.children[0], leaf);
      } while (head.next.entry < head.end &&
               head.leaf->repetition(head.next.entry) == column.repetition);
    }
    sink_.close(column, count);
    return after;
  }

 private:
  Sink& sink_;
  std::vector<Cursor> cursors_;
};

template <typename Sink>
void assemble(const RowValue& value, Sink& sink) {
  Assembler(value, sink).visit(value.block.block().columns[value.column], 0);
}

void check_output_size(std::int64_t bytes) {
  if (bytes > limits::kSampleFileBytes) throw SampleError("it would have over 1 GiB");
}

// As Python's `json` would write pyarrow's values. Bytes become hexadecimal digits.
struct JsonSink {
  void null(const Column& /*column*/) { text += "null"; }
  void open(const Column& column) { text += column.kind == Column::Kind::structure ? '{' : '['; }
  void close(const Column& column, std::int64_t /*count*/) {
    text += column.kind == Column::Kind::structure ? '}' : ']';
  }
  void item(const Column& column, const Column& child, std::int64_t index) {
    check_output_size(std::ssize(text));
    if (index > 0) text += ", ";
    if (column.kind == Column::Kind::structure) text += json_quoted(child.name) + ": ";
  }
  void value(const Values& values, std::int64_t index) { text += text_of(values, index); }

  static std::string text_of(const Values& values, std::int64_t index) {
    const std::optional<DType> dtype = dtype_of_leaf(values.type);
    if (!dtype && values.type.logical == Logical::text) return json_quoted(values.bytes(index));
    if (!dtype)
      return fmt::format("\"{:02x}\"",
                         fmt::join(std::as_bytes(std::span(values.bytes(index))), ""));
    if (values.type.logical == Logical::decimal)
      return fmt::format("{}e-{}", digits_of(values, index), values.type.scale);
    const long double number = number_at(values, index);
    if (*dtype == DType::boolean) return number != 0 ? "true" : "false";
    if (!is_float(*dtype)) return fmt::to_string(static_cast<__int128_t>(number));
    if (std::isnan(number)) return "NaN";
    if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
    const std::string digits = fmt::to_string(static_cast<double>(number));
    return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
  }

  std::string text;
};

struct CellSink {
  void null(const Column& /*column*/) {}
  void open(const Column& /*column*/) { ++depth; }
  void close(const Column& /*column*/, std::int64_t count) {
    if (--depth == 0) cell.length = count;
  }
  void item(const Column& /*column*/, const Column& /*child*/, std::int64_t /*index*/) {}
  void value(const Values& values, std::int64_t index) {
    if (depth > 0) return;
    if (dtype_of_leaf(values.type)) {
      cell = Cell::of_number(number_at(values, index));
      return;
    }
    // Older writers do not mark their strings as such.
    cell.text = values.bytes(index);
    if (values.type.logical != Logical::text) cell.length = std::ssize(*cell.text);
  }

  Cell cell;
  int depth = 0;
};

Tensor tensor_of(DType dtype, const Shape& shape, std::string bytes) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return {dtype, shape, Buffer(owner, reinterpret_cast<std::byte*>(owner->data()))};
}

// For a column with one leaf.
class TensorSink {
 public:
  TensorSink(const OutputType& type, std::optional<double> null_value)
      : type_(type), null_value_(null_value), extents_(type.lists, kVaries) {}

  void null(const Column& column) {
    const bool is_element = depth_ == type_.lists;
    if (is_element && is_numeric() && (null_value_ || is_float(type_.dtype)))
      return add_number(null_value_.value_or(NAN));
    if (column.name == "bytes" && !null_value_)
      throw SampleError("it holds only a file's path, and not its bytes");
    if (!null_value_)
      throw SampleError("it has a null; give `null_value`, the type `json`, or a `where`");
    if (is_element) {
      texts_.emplace_back();
    } else {
      note_extent(0);
    }
  }
  void open(const Column& /*column*/) { ++depth_; }
  void close(const Column& /*column*/, std::int64_t count) {
    --depth_;
    note_extent(count);
  }
  void item(const Column& /*column*/, const Column& /*child*/, std::int64_t /*index*/) {}
  void value(const Values& values, std::int64_t index) {
    is_numeric() ? add_number(number_at(values, index)) : texts_.push_back(values.bytes(index));
  }

  Tensor finish() {
    std::ranges::replace(extents_, kVaries, 0);
    if (is_numeric())
      return tensor_of(type_.dtype, extents_.empty() ? Shape{1} : Shape(extents_),
                       std::move(bytes_));
    std::int64_t longest = 0;
    for (const std::string_view text : texts_) longest = std::max(longest, std::ssize(text));
    check_output_size(longest * std::ssize(texts_));
    for (const std::string_view text : texts_)
      bytes_.append(text).append(longest - text.size(), '\0');
    extents_.push_back(longest);
    return tensor_of(DType::uint8, Shape(extents_), std::move(bytes_));
  }

 private:
  bool is_numeric() const { return type_.kind <= OutputType::Kind::label; }

  void note_extent(std::int64_t count) {
    if (extents_[depth_] != kVaries && extents_[depth_] != count)
      throw SampleError("its lists differ in length, so it is no tensor; give it the type `json`");
    extents_[depth_] = count;
  }

  void add_number(long double number) {
    visit_dtype(type_.dtype, [&]<typename T>(T converted) {
      if constexpr (std::is_integral_v<T>) {
        using Range = std::numeric_limits<T>;
        if (std::trunc(number) != number || number < Range::min() || number > Range::max()) {
          throw SampleError(
              fmt::format("{} does not fit {}", static_cast<double>(number), name_of(type_.dtype)));
        }
        converted = static_cast<T>(number);
      } else {
        converted = saturate_cast<T>(static_cast<double>(number));
      }
      bytes_.append(reinterpret_cast<const char*>(&converted), sizeof(converted));
    });
  }

  const OutputType& type_;
  std::optional<double> null_value_;
  std::vector<std::int64_t> extents_;
  int depth_ = 0;
  std::string bytes_;
  std::vector<std::string_view> texts_;
};

// A number or a flat list that has no nulls and is stored as it is wanted needs only a copy.
std::optional<Tensor> copy_as_stored(const RowValue& value, const OutputType& type) {
  const LeafRows& leaf = value.block.leaves(value.column)[0];
  const ValueType& stored = leaf.values.type;
  const LeafRows::Start start = leaf.starts[value.row];
  const LeafRows::Start end = leaf.starts[value.row + 1];
  const std::int64_t count = end.value - start.value;
  const std::int64_t entries = end.entry - start.entry;
  if (type.lists > 1 || count != entries || dtype_of_leaf(stored) != type.dtype ||
      stored.logical == Logical::decimal || size_of(type.dtype) != leaf.values.width)
    return std::nullopt;
  return tensor_of(
      type.dtype, {count},
      leaf.values.fixed.substr(start.value * leaf.values.width, count * leaf.values.width));
}

}  // namespace

OutputType OutputType::named(const std::string& name) {
  OutputType type{.kind = Kind::number};
  const std::string words = lowercase(name);
  std::string_view rest = words;
  for (; rest.starts_with(kListOf); ++type.lists) rest.remove_prefix(kListOf.size());
  const auto* const kind = std::ranges::find(kKindNames, rest);
  if (kind != kKindNames.end() && !rest.empty()) {
    type.kind = static_cast<Kind>(kind - kKindNames.begin());
    type.dtype = type.kind == Kind::label ? DType::int32 : DType::uint8;
  } else if (std::ranges::count(dtype_names(), rest) > 0) {
    type.dtype = dtype_named(rest);
  } else {
    type.lists = limits::kRank;
  }
  const bool nests = type.kind == Kind::number || type.kind == Kind::bytes;
  if (type.lists < (nests ? limits::kRank : 1)) return type;
  throw GraphError(fmt::format(
      "'{}' is none of class, text, json, bytes, a dtype, or `list of` one of the last two", name));
}

OutputType OutputType::usual_for(const Column& column) {
  const Column plain = column.with_files_as_bytes();
  const Column* leaf = plain.only_leaf();
  if (leaf == nullptr || leaf->repetition >= limits::kRank) return {};
  if (const std::optional<DType> dtype = dtype_of_leaf(leaf->type))
    return {Kind::number, *dtype, leaf->repetition};
  if (leaf->type.logical != Logical::text) return {Kind::bytes, DType::uint8, leaf->repetition};
  return {leaf->repetition == 0 ? Kind::text : Kind::json};
}

std::string OutputType::name() const {
  std::string text;
  for (int list = 0; list < lists; ++list) text += kListOf;
  return text + (kind == Kind::number ? name_of(dtype) : kKindNames.at(static_cast<int>(kind)));
}

TensorSpec OutputType::spec() const {
  if (kind == Kind::label) return {.dtype = dtype, .shape = {1}, .meaning = Meaning::class_label};
  if (kind == Kind::number)
    return {dtype, lists == 0 ? Shape{1} : Shape(std::vector(lists, kVaries))};
  return {.shape = Shape(std::vector(lists + 1, kVaries)),
          .meaning = kind == Kind::bytes ? Meaning::none : Meaning::text};
}

Column OutputType::select(const Column& root, const std::string& path) const {
  Column column = root.select(path);
  if (kind == Kind::json) return column;
  column = column.with_files_as_bytes();
  const Column* leaf = column.only_leaf();
  if (leaf == nullptr || leaf->repetition != lists ||
      dtype_of_leaf(leaf->type).has_value() != (kind <= Kind::label)) {
    throw SampleError(fmt::format("column '{}' has the type {}, which cannot be given as {}", path,
                                  usual_for(column).name(), name()));
  }
  return column;
}

Tensor RowValue::as(const OutputType& type, std::optional<double> null_value) const try {
  if (type.kind == OutputType::Kind::json) {
    JsonSink sink;
    assemble(*this, sink);
    const Shape shape{std::ssize(sink.text)};
    return tensor_of(DType::uint8, shape, std::move(sink.text));
  }
  if (std::optional<Tensor> copy = copy_as_stored(*this, type)) return *std::move(copy);
  TensorSink sink(type, null_value);
  assemble(*this, sink);
  return sink.finish();
} catch (const SampleError& error) {
  throw SampleError(
      fmt::format("column '{}': {}", block.block().columns[column].name, error.what()));
}

Cell RowValue::as_cell() const {
  CellSink sink;
  assemble(*this, sink);
  return std::move(sink.cell);
}

}  // namespace headrace::parquet
