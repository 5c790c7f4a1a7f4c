#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "core/hash.h"
#include "core/system/secrets.h"
#include "core/system/text.h"
#include "formats/records/csv.h"
#include "formats/records/file_table.h"
#include "operators/families.h"
#include "operators/readers/listing/class_names.h"
#include "operators/readers/listing/path_search.h"
#include "operators/readers/reader.h"
#include "operators/readers/row_filter.h"

namespace headrace {
namespace {

constexpr double kLargestExactInteger = 0x1p53;

// Spreadsheets and pandas write whole numbers as 3.0 too.
std::optional<std::int64_t> integer_in(std::string_view cell) {
  if (const auto integer = parse_number<std::int64_t>(cell)) return integer;
  const auto real = parse_number<double>(cell);
  if (!real || std::trunc(*real) != *real || std::abs(*real) >= kLargestExactInteger)
    return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

std::optional<float> real_in(std::string_view cell) {
  const auto real = parse_number<float>(cell);
  return real && std::isfinite(*real) ? real : std::nullopt;
}

CsvRows::Quotes quotes_of(const BoundNode& node) {
  if (!node.has("quoted")) return CsvRows::Quotes::unstated;
  return node.flag("quoted") ? CsvRows::Quotes::enclose_cells : CsvRows::Quotes::plain_text;
}

Cell cell_of_text(const std::string& text) {
  if (text.empty()) return {};
  Cell cell = Cell::of_number(parse_number<double>(text).value_or(NAN));
  if (const auto integer = parse_number<std::int64_t>(text)) cell.number = *integer;
  if (const std::string word = lowercase(text); word == "true" || word == "false")
    cell.number = word == "true" ? 1 : 0;
  cell.text = text;
  return cell;
}

// The cells of one column. An entry's label is its class, if the column has classes.
struct Column {
  std::string name{};
  std::string type{};
  FileTable cells{};
  // The classes of rows that `where` rejects keep their labels, so that two filters of one manifest
  // agree on them.
  std::set<std::string> other_classes{};

  std::string_view operator[](std::int64_t row) const { return cells.path(cells.entries[row]); }

  void add(const std::string& cell, const CsvRows& rows) {
    const auto expect = [&](bool holds, const char* what) {
      if (holds) return;
      const bool has_comma = cell.find(',') != std::string::npos;
      rows.fail(fmt::format("column '{}' needs {}, but holds '{}'{}", name, what,
                            cell.substr(0, 80),
                            has_comma ? "; write numbers with a point and no commas" : ""));
    };
    if (type == "file") expect(!cell.empty(), "a path");
    if (type == "class") expect(!cell.empty(), "the name of a class");
    if (type == "int") expect(integer_in(cell).has_value(), "an integer");
    if (type == "float") expect(real_in(cell).has_value(), "a number");
    if (type == "weight") expect(real_in(cell).value_or(-1) >= 0, "a weight of 0 or more");
    if (cell.size() > UINT32_MAX) rows.fail("a cell has 4 GiB or more");
    cells.add(cell, 0);
  }

  void number_classes(const std::string& place, const Cancellation& cancellation) {
    std::map<std::string_view, std::int32_t> labels;
    for (const std::string& other : other_classes) labels[other];
    for (const FileTable::Entry& entry : cells.entries) {
      cancellation.check();
      labels[cells.path(entry)];
    }
    for (auto& [text, label] : labels) {
      label = static_cast<std::int32_t>(cells.class_names.size());
      cells.class_names.emplace_back(text);
    }
    for (FileTable::Entry& entry : cells.entries) {
      cancellation.check();
      entry.label = labels[cells.path(entry)];
    }
    warn_of_alike_classes(cells.class_names, fmt::format("{}, column '{}'", place, name),
                          cancellation);
  }
};

class ManifestReader final : public Reader {
 public:
  ManifestReader(const BoundNode& node, const Resources& resources)
      : Reader(node, resources), filter_(node) {
    const std::vector<std::string> types = node.list<std::string>("types");
    for (const std::string& name : node.list<std::string>("columns"))
      columns_.push_back({name, types[columns_.size()]});
    if (node.has("weight_column")) columns_.push_back({node.text("weight_column"), "weight"});
    if (node.has("balance_column")) columns_.push_back({node.text("balance_column"), "class"});
    Contents contents;
    FolderListings listings(storage());
    for (std::int32_t path = 0; const std::string& pattern : node.list<std::string>("paths")) {
      LeftOut beside;
      for (const std::string& file : search_path(listings, pattern, {{"*.csv", "*.tsv"}}, beside))
        load(file, path, node);
      contents.ignored_entries += beside.report(pattern);
      ++path;
    }
    contents.count = std::ssize(rows_);
    contents.has_urls = has_urls_;
    contents.lengths = std::move(lengths_);
    Hasher hasher;
    for (Column& column : columns_) {
      if (column.type == "class")
        column.number_classes(manifests_.front().location, cancellation());
      for (std::int64_t row = 0; row < contents.count; ++row) {
        cancellation().check();
        hasher.add_text(column[row]);
      }
    }
    if (filter_.is_set()) {
      for (const Column& column : columns_) hasher.add_number(std::ssize(column.cells.class_names));
    }
    contents.fingerprint = hasher.hex();
    contents.weights = weigh(node);
    columns_.resize(types.size());
    if (const auto first = std::ranges::find(columns_, "class", &Column::type);
        first != columns_.end())
      contents.class_names = first->cells.class_names;
    announce(std::move(contents));
  }

 private:
  struct Manifest {
    std::string location;  // For messages.
    std::string root;
    std::int32_t path;  // Which of `paths` named it.
  };
  struct Row {
    std::size_t manifest;
    std::int64_t line;
  };

  void load(const std::string& location, std::int32_t path, const BoundNode& node) {
    const std::string root = node.has("file_root") ? storage().locate(node.text("file_root"))
                                                   : parent_location(location);
    manifests_.push_back({without_secrets(location), root, path});
    const std::string contents = read_listing(storage(), location, limits::kFileListBytes);
    CsvRows rows(contents, manifests_.back().location, quotes_of(node), cancellation());
    std::vector<std::size_t> places;
    places.reserve(columns_.size());
    for (const Column& column : columns_) places.push_back(rows.column(column.name));
    for (const std::string& name : filter_.names()) places.push_back(rows.column(name));
    bool has_row = false;
    for (std::vector<std::string> cells; rows.next(cells); has_row = true) {
      if (filter_.is_set() && !admits(cells, places, rows)) continue;
      rows_.push_back({manifests_.size() - 1, rows.line()});
      for (std::size_t index = 0; Column & column : columns_) {
        const std::string& cell = cells[places[index++]];
        column.add(cell, rows);
        if (column.type == "file" && (is_url(root) || is_url(cell))) has_urls_ = true;
      }
    }
    if (!has_row) rows.fail("there is a header, but no row");
  }

  // `places` has that of each column, and then of each name of the filter.
  bool admits(const std::vector<std::string>& cells, const std::vector<std::size_t>& places,
              const CsvRows& rows) {
    std::vector<Cell> named;
    for (const std::size_t place : std::span(places).subspan(columns_.size()))
      named.push_back(cell_of_text(cells[place]));
    try {
      if (filter_.admits(named, lengths_)) return true;
    } catch (const Error& error) {
      rows.fail(error.what());
    }
    for (std::size_t index = 0; Column & column : columns_) {
      const std::string& cell = cells[places[index++]];
      if (column.type == "class" && !cell.empty()) column.other_classes.insert(cell);
    }
    return false;
  }

  Weights weigh(const BoundNode& node) const {
    Weights weights;
    if (const auto column = std::ranges::find(columns_, "weight", &Column::type);
        column != columns_.end()) {
      for (std::int64_t row = 0; row < std::ssize(rows_); ++row) {
        cancellation().check();
        weights.of_record.push_back(*real_in((*column)[row]));
      }
    }
    if (node.has("balance_column")) {
      std::vector<std::int32_t> labels;
      for (const FileTable::Entry& entry : columns_.back().cells.entries)
        labels.push_back(entry.label);
      weights = weigh_groups(labels, {}, cancellation(), std::move(weights.of_record));
    }
    if (!node.has("weights")) return weights;
    std::vector<std::int32_t> paths;
    paths.reserve(rows_.size());
    for (const Row& row : rows_) paths.push_back(manifests_[row.manifest].path);
    return weigh_groups(paths, node.list<double>("weights"), cancellation(),
                        std::move(weights.of_record));
  }

  std::string file_of(const Column& column, std::int64_t row) const {
    return join_location(manifests_[rows_[row].manifest].root, column[row]);
  }

  void request(std::int64_t row, RecordReads& reads) const override {
    for (int output = 0; const Column& column : columns_) {
      if (column.type == "file") reads.add_file(file_of(column, row), output);
      ++output;
    }
  }

  void deliver(std::int64_t row, const RecordReads& /*reads*/,
               SampleContext& sample) const override {
    for (int output = 0; output < std::ssize(columns_); ++output) {
      const Column& column = columns_[output];
      const auto set = [&]<typename T>(T value) { sample.set_output<T>(output, {1}, {&value, 1}); };
      if (column.type == "text") sample.set_output(output, column[row]);
      if (column.type == "class") set(column.cells.entries[row].label);
      if (column.type == "int") set(*integer_in(column[row]));
      if (column.type == "float") set(*real_in(column[row]));
    }
  }

  std::string record_name(std::int64_t row) const override {
    std::string name =
        fmt::format("{}:{}", manifests_[rows_[row].manifest].location, rows_[row].line);
    for (const Column& column : columns_) {
      if (column.type == "file") name.append(", ").append(column[row]);
    }
    return name;
  }

  std::vector<std::string> files_of(std::int64_t row) const override {
    std::vector<std::string> files;
    for (const Column& column : columns_) {
      if (column.type == "file") files.push_back(file_of(column, row));
    }
    return files;
  }

  RowFilter filter_;
  std::vector<float> lengths_;
  std::vector<Column> columns_;
  std::vector<Manifest> manifests_;
  std::vector<Row> rows_;
  bool has_urls_ = false;
};

std::vector<TensorSpec> infer_manifest(const BoundNode& node) {
  check_path_arguments(node);
  RowFilter::check(node);
  const std::map<std::string, TensorSpec> specs_of_types = {{"class", class_label_spec()},
                                                            {"text", text_spec()},
                                                            {"int", {DType::int64, {1}}},
                                                            {"float", {DType::float32, {1}}}};
  std::vector<TensorSpec> specs;
  for (const std::string& type : node.list<std::string>("types")) {
    specs.push_back(specs_of_types.contains(type) ? specs_of_types.at(type)
                                                  : TensorSpec{DType::uint8, {kVaries}});
  }
  if (specs.empty() || specs.size() != node.list<std::string>("columns").size())
    throw GraphError("needs some 'columns', and one of 'types' for each");
  return specs;
}

}  // namespace

void add_manifest_reader(Registry& registry) {
  std::vector<ArgumentSpec> arguments = path_arguments("CSV or TSV file");
  arguments.insert(
      arguments.end(),
      {arg::texts("columns", "The name in the header for each output, in any letter case.")
           .required(),
       arg::texts(
           "types",
           "For each column. `file` gives the bytes of the file that it names, and `text` itself "
           "as text. `int` is int64, `float` is float32, and `class` numbers the names in byte "
           "order, as int32; these have shape [1].")
           .required()
           .one_of({"file", "text", "int", "float", "class"}),
       arg::text("file_root", "Where listed paths start; by default at the manifest's folder.")
           .location(),
       arg::flag("quoted",
                 "A cell may be in double quotes, as in CSV. Give it where quotes would join lines "
                 "that could also be rows of their own.",
                 true),
       arg::text("weight_column",
                 "A column that says how often each row comes, relative to the others."),
       arg::text("balance_column", "A column whose every value gets the same share of an epoch.")});
  std::ranges::copy(RowFilter::arguments("the columns"), std::back_inserter(arguments));
  registry.add<ManifestReader>(reader_schema({
      .name = "readers.manifest",
      .doc = "Reads the rows of CSV or TSV files that have a header, and the files that they name.",
      .outputs_argument = "columns",
      .arguments = arguments,
      .renamed_arguments = {{"path", "paths"}},
      .infer = infer_manifest,
  }));
}

}  // namespace headrace
