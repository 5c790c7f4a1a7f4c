#include "operators/readers/lerobot/dataset.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "core/file.h"
#include "core/hash.h"
#include "operators/readers/parquet/parquet_file.h"
#include "operators/readers/video/video_table.h"

namespace headrace::lerobot {
namespace {

using Kind = Feature::Kind;
using parquet::OutputType;

template <typename Visit>
void with_parquet_file(const Storage& storage, const std::string& location, const Visit& visit) {
  const ByteSource source = source_of(storage.open(storage.probe(location)), location, {});
  try {
    visit(ParquetFile(source));
  } catch (const SampleError& error) {
    throw FileError(location, error.what());
  }
}

double number_in(const Cell& cell, const std::string& column) {
  constexpr long double kLargest = 1e12;
  if (cell.number && *cell.number >= 0 && *cell.number <= kLargest)
    return static_cast<double>(*cell.number);
  throw SampleError(
      fmt::format("column '{}' has a value that is null, negative or too large", column));
}

OutputType type_in_rows(const Feature& feature) {
  if (feature.kind == Kind::task) return {OutputType::Kind::number, DType::int64};
  if (feature.kind == Kind::number)
    return {OutputType::Kind::number, feature.dtype, feature.shape.rank()};
  return {feature.kind == Kind::text ? OutputType::Kind::text : OutputType::Kind::bytes};
}

// One column of a file of rows, in the form that its table has.
class ColumnValues {
 public:
  ColumnValues(const ParquetFile& file, const Feature& feature)
      : feature_(feature), type_(type_in_rows(feature)) {
    const std::string name = feature.kind == Kind::task ? "task_index" : feature.key;
    // Some writers keep a single number in a list.
    const parquet::Column found = file.root().select(name);
    if (const parquet::Column* leaf = found.only_leaf();
        leaf != nullptr && type_.kind == OutputType::Kind::number)
      type_.lists = leaf->repetition;
    const parquet::Column column = type_.select(file.root(), name);
    if (feature.kind == Kind::image && suits_slices(file, *column.only_leaf()))
      slices_ = slices_of(file, *column.only_leaf());
    cursor_.emplace(file, std::vector{column});
  }

  std::string at(std::int64_t row) {
    RowWriter image;
    if (!slices_.empty() && slices_[row]) {
      slices_[row]->write(image.add(static_cast<int>(Dataset::ImagePlace::slice)));
      return image.bytes;
    }
    const Tensor value = cursor_->at(row, 0).as(type_, std::nullopt);
    if (feature_.kind == Kind::image)
      return image.add(static_cast<int>(Dataset::ImagePlace::here)).add_text(value.chars()).bytes;
    if (feature_.kind != Kind::text && value.shape().elements() != feature_.shape.elements()) {
      throw SampleError(fmt::format("row {} of '{}' has shape {}, but meta/info.json says {}", row,
                                    feature_.key, to_string(value.shape()),
                                    to_string(feature_.shape)));
    }
    return std::string(value.chars());
  }

 private:
  const Feature& feature_;
  OutputType type_;
  std::vector<std::optional<parquet::Slice>> slices_;
  std::optional<RowCursor> cursor_;
};

}  // namespace

Dataset::Dataset(const BoundNode& node, const Storage& storage)
    : node_(node),
      storage_(storage),
      info_(storage, node.text("file_root")),
      features_(features_of(node)) {
  for (std::size_t place = 0; const std::string& type : node.list<std::string>("types")) {
    const std::string& key = features_[place++].key;
    if (info_.type_of(key) != type)
      throw GraphError(
          fmt::format("the type of '{}' is '{}', and not '{}'", key, info_.type_of(key), type));
  }
}

std::vector<std::string> Dataset::find(FolderListings& listings, const std::string& /*pattern*/,
                                       LeftOut& /*left_out*/) {
  // As in LeRobot, rows are found by their `index`, and not by the files that episodes name.
  std::vector<std::string> shards =
      find_files(listings, join_location(info_.root, "data/*/*.parquet"), {});
  row_file_count_ = shards.size();
  read_episodes(listings, shards);
  if (std::ranges::count(features_, Kind::task, &Feature::kind) > 0) read_tasks();
  return shards;
}

void Dataset::read_episodes(FolderListings& listings, std::vector<std::string>& shards) {
  std::vector<std::string> columns = {"episode_index", "dataset_from_index", "dataset_to_index"};
  for (const Feature& feature : features_) {
    if (feature.is_in_rows()) continue;
    for (const char* name : {"chunk_index", "file_index", "from_timestamp"})
      columns.push_back(fmt::format("videos/{}/{}", feature.key, name));
  }
  const std::vector<std::int64_t> asked = node_.list<std::int64_t>("episodes");
  std::set<std::int64_t> missing(asked.begin(), asked.end());
  std::map<std::string, std::size_t> shard_of_video;
  const auto add_episode = [&](const std::vector<Cell>& cells) {
    std::size_t column = 0;
    const auto next = [&] {
      ++column;
      return number_in(cells[column - 1], columns[column - 1]);
    };
    const auto whole = [&] { return static_cast<std::int64_t>(next()); };
    Episode episode{.number = whole(), .first_index = whole()};
    episode.length = whole() - episode.first_index;
    if (episode.length < 0)
      throw SampleError(fmt::format("episode {} ends before it starts", episode.number));
    if (node_.has("episodes") && missing.erase(episode.number) == 0) return;
    for (const Feature& feature : features_) {
      Episode::Footage& footage = episode.footage.emplace_back();
      if (feature.is_in_rows()) continue;
      const std::int64_t chunk = whole();
      const auto [video, is_new] =
          shard_of_video.emplace(info_.video_location(feature.key, chunk, whole()), shards.size());
      if (is_new) shards.push_back(video->first);
      footage = {video->second, next()};
    }
    episodes_.push_back(std::move(episode));
  };
  for (const std::string& location :
       find_files(listings, join_location(info_.root, "meta/episodes/*/*.parquet"), {})) {
    with_parquet_file(storage_, location, [&](const ParquetFile& file) {
      FilterCells cells(file, columns);
      for (std::int64_t row = 0, count = file.row_count(); row < count; ++row)
        add_episode(cells.at(row));
    });
  }
  if (!missing.empty())
    throw GraphError(fmt::format("{} has no episode {}", info_.root, *missing.begin()));
  const auto stated = static_cast<double>(info_.json["total_episodes"].number().value_or(0));
  if (!node_.has("episodes") && static_cast<double>(episodes_.size()) < stated) {
    throw GraphError(fmt::format("{}: meta/episodes has {} episodes, but meta/info.json counts {}",
                                 info_.root, episodes_.size(), stated));
  }
}

void Dataset::read_tasks() {
  with_parquet_file(
      storage_, join_location(info_.root, "meta/tasks.parquet"), [&](const ParquetFile& file) {
        // The texts are the index of a pandas table, which at first had no name.
        const bool has_name =
            std::ranges::count(file.root().children, "task", &parquet::Column::name) > 0;
        FilterCells cells(file, {has_name ? "task" : "__index_level_0__"});
        for (std::int64_t row = 0, count = file.row_count(); row < count; ++row)
          tasks_.push_back(cells.at(row).front().text.value_or(""));
      });
}

std::string Dataset::settings() const {
  return settings_of(node_, {"keys", "types"}) + kVideoTableVersion;
}

void Dataset::index(ShardScan& scan) const {
  if (extension_of(without_query(scan.location)) != ".parquet") return index_video(scan, false);
  const ParquetFile file(scan.source);
  const std::vector<std::string> names = {"index", "episode_index"};
  FilterCells numbers(file, names);
  std::vector<ColumnValues> columns;
  for (const Feature& feature : features_) {
    if (feature.is_in_rows()) columns.emplace_back(file, feature);
  }
  Hasher hasher;
  for (std::int64_t row = 0, count = file.row_count(); row < count; ++row) {
    scan.source.cancellation.check();
    RowWriter out;
    for (std::size_t column = 0; const Cell& cell : numbers.at(row))
      out.add(static_cast<std::int64_t>(number_in(cell, names[column++])));
    if (row == 0) scan.summary.findings = out.bytes;
    for (ColumnValues& column : columns) out.add_text(column.at(row));
    hasher.add_text(out.bytes);
    scan.rows.push_back(std::move(out.bytes));
  }
  scan.summary.fingerprint = hasher.hex();
}

}  // namespace headrace::lerobot

namespace headrace {

std::unique_ptr<Indexer> make_lerobot_indexer(const BoundNode& node, const Storage& storage) {
  return std::make_unique<lerobot::Dataset>(node, storage);
}

}  // namespace headrace
