#include "operators/readers/shards/tar_indexer.h"

#include <fmt/format.h>

#include <ranges>
#include <set>
#include <unordered_map>

#include "core/file.h"
#include "core/hash.h"
#include "core/system/json.h"
#include "core/system/text.h"
#include "formats/records/row_codec.h"
#include "operators/readers/listing/path_search.h"
#include "operators/readers/row_filter.h"
#include "operators/readers/shards/indexer.h"
#include "operators/readers/shards/shipped_counts.h"
#include "operators/readers/shards/tar_samples.h"

namespace headrace {
namespace {

constexpr std::size_t kMostFieldsListed = 32;
constexpr std::int64_t kLargestFilteredBytes = 64 << 20;

bool ends_in_field(const std::string& field, const std::string& ending) {
  return lowercase(field.substr(field.rfind('.') + 1)) == ending;
}

// A key may itself hold dots. Nothing if the document lacks it.
std::optional<Cell> cell_in(const Json& document, std::string_view name) {
  if (!document.has(name)) {
    const std::size_t dot = name.find('.');
    if (dot == std::string_view::npos) return std::nullopt;
    return cell_in(document[name.substr(0, dot)], name.substr(dot + 1));
  }
  const Json value = document[name];
  if (value.is_list()) return Cell{.length = std::ssize(value.items())};
  Cell cell{value.number(), value.text()};
  if (cell.is_null() && !value.is_null()) cell.length = 1;  // An object, which is true.
  return cell;
}

// Applies a filter to the samples of one shard.
class TarFilter {
 public:
  explicit TarFilter(const RowFilter& filter)
      : filter_(filter), seen_(filter.names().size(), '0') {}

  // As in TarFindings.
  const std::string& seen() const { return seen_; }

  // Keeps only what the filter names, since a shard's JSON can be large.
  void read(const ShardIndex::Member& member, const ByteSource& source) {
    const std::string_view file = name_in_folder(member.name);
    const std::string field = lowercase(file.substr(std::min(file.find('.'), file.size() - 1) + 1));
    const bool is_json = ends_in_field(field, "json");
    const bool is_named = std::ranges::count(filter_.names(), field) > 0;
    if (!(is_json || (is_named && (is_text_field(field) || is_label_field(field)))) ||
        member.size > kLargestFilteredBytes)
      return;
    std::string text(member.size, '\0');
    source.read(member.offset, std::as_writable_bytes(std::span(text)));
    const std::optional<Json> document = is_json ? Json::parse(text) : Json();
    if (!document) return;
    std::vector<std::optional<Cell>>& cells = by_offset_[member.offset];
    for (const std::string& name : filter_.names()) {
      cells.push_back(name == field ? Cell{parse_number<double>(trim(text)), text}
                                    : cell_in(*document, name));
    }
  }

  bool admits(const TarSample& sample, ShardScan& scan) {
    std::vector<Cell> cells(seen_.size());
    const auto set = [&](std::size_t name, Cell cell) {
      cells[name] = std::move(cell);
      seen_[name] = '1';
    };
    for (const auto& [field, range] : sample.fields) {
      const auto found = by_offset_.find(range.offset);
      if (found == by_offset_.end() && ends_in_field(field, "json")) {
        scan.left_out.add("sample(s) whose JSON cannot be parsed",
                          fmt::format("{}:{}", scan.source.name, sample.key));
        return false;
      }
      for (std::size_t name = 0; name < cells.size(); ++name) {
        if (found != by_offset_.end() && found->second[name]) {
          set(name, *found->second[name]);
        } else if (filter_.names()[name] == field) {
          set(name, {.length = range.size});
        } else if (filter_.names()[name] == kKeyField) {
          set(name, {.text = sample.key});
        }
      }
    }
    try {
      return filter_.admits(cells, scan.summary.lengths);
    } catch (const Error& error) {
      throw SampleError(fmt::format("sample {}: {}", sample.key, error.what()));
    }
  }

 private:
  const RowFilter& filter_;
  std::unordered_map<std::int64_t, std::vector<std::optional<Cell>>> by_offset_;
  std::string seen_;
};

class TarIndexer final : public Indexer {
 public:
  TarIndexer(const BoundNode& node, const Storage& storage)
      : node_(node),
        storage_(storage),
        filter_(node),
        when_missing_(node.text("missing_component_behavior")) {
    for (const std::string& entry : node.list<std::string>("ext")) {
      std::vector<std::string>& choices = choices_.emplace_back(split(lowercase(entry), ';'));
      for (std::string& choice : choices) choice.erase(0, choice.starts_with('.') ? 1 : 0);
    }
  }

  const ShardKind* kind() const override { return &tar_kind(); }
  std::string settings() const override {
    return settings_of(node_, {"ext", "missing_component_behavior", "where", "bucket_by"});
  }

  std::vector<std::string> find(FolderListings& listings, const std::string& pattern,
                                LeftOut& left_out) override {
    if (extension_of(pattern) != ".json")
      return search_path(listings, pattern, {tar_kind().file_filters, sidecar_extensions()},
                         left_out);
    std::vector<std::string> locations;
    for (auto& [location, count] : read_wids_description(storage_, storage_.locate(pattern))) {
      described_counts_[location] = count;
      locations.push_back(std::move(location));
    }
    return locations;
  }

  std::optional<std::int64_t> shipped_count(const std::string& location) const override {
    if (!node_.flag("use_counts") || filter_.is_set() || when_missing_ != "error")
      return std::nullopt;
    const auto described = described_counts_.find(location);
    return described != described_counts_.end() ? described->second
                                                : read_img2dataset_count(storage_, location);
  }

  void index(ShardScan& scan) const override {
    TarFilter filter(filter_);
    const std::vector<ShardIndex::Member> members = scan.members(
        filter_.is_set() ? std::bind_front(&TarFilter::read, &filter) : ShardScan::VisitMember());
    scan.summary.fingerprint = fingerprint_of(members);
    TarFindings findings{scan.has_shipped_members, std::string(choices_.size(), '0')};
    std::set<std::string> fields;
    Hasher kept;
    for (const TarSample& sample :
         group_members(members, scan.source.name, scan.left_out, scan.source.cancellation)) {
      scan.source.cancellation.check();
      for (const auto& [field, range] : sample.fields) {
        if (fields.size() < kMostFieldsListed) fields.insert(field);
      }
      std::optional<std::string> row = row_of(sample, findings.seen);
      if (!row) {
        scan.left_out.add("sample(s) that lack a field",
                          fmt::format("{}:{}", scan.source.name, sample.key));
      } else if (!filter_.is_set() || filter.admits(sample, scan)) {
        kept.add_text(sample.key);
        scan.rows.push_back(*std::move(row));
      }
    }
    if (filter_.is_set()) scan.summary.fingerprint = kept.add_text(scan.summary.fingerprint).hex();
    findings.seen += filter.seen();
    findings.fields = fmt::to_string(fmt::join(fields, ", "));
    scan.summary.findings = findings.serialize();
  }

 private:
  // Nothing for a sample that is left out because it lacks a field.
  std::optional<std::string> row_of(const TarSample& sample, std::string& seen) const {
    RowWriter row;
    row.add_text(sample.key);
    bool is_whole = true;
    for (std::size_t output = 0; output < choices_.size(); ++output) {
      TarSample::Range range{.size = choices_[output][0] == kKeyField ? 0 : -1};
      for (const std::string& choice : choices_[output]) {
        const auto found = sample.fields.find(choice);
        if (found != sample.fields.end() && range.size < 0) range = found->second;
      }
      if (range.size >= 0) seen[output] = '1';
      is_whole &= range.size >= 0;
      row.add(range.offset).add(range.size);
    }
    if (is_whole) return std::move(row.bytes);
    if (when_missing_ == "skip") return std::nullopt;
    const auto names = std::views::keys(sample.fields);
    if (when_missing_ == "error") row.add_text(fmt::to_string(fmt::join(names, ", ")));
    return std::move(row.bytes);
  }

  const BoundNode& node_;
  const Storage& storage_;
  RowFilter filter_;
  std::string when_missing_;
  std::vector<std::vector<std::string>> choices_;  // Of each output.
  std::unordered_map<std::string, std::optional<std::int64_t>> described_counts_;
};

}  // namespace

bool is_label_field(const std::string& field) { return ends_in_field(field, "cls"); }

bool is_text_field(const std::string& field) {
  return std::ranges::all_of(split(field, ';'), [](const std::string& choice) {
    return choice == kKeyField ||
           std::ranges::any_of(std::array{"txt", "text", "caption", "transcript", "json"},
                               std::bind_front(ends_in_field, choice));
  });
}

TarFindings TarFindings::parse(std::string_view text) {
  if (text.empty()) return {};
  RowReader in(text);
  return {in.number() == 1, std::string(in.text()), std::string(in.text())};
}

std::string TarFindings::serialize() const {
  return RowWriter().add(is_unchecked ? 1 : 0).add_text(seen).add_text(fields).bytes;
}

std::unique_ptr<Indexer> make_webdataset_indexer(const BoundNode& node, const Storage& storage) {
  return std::make_unique<TarIndexer>(node, storage);
}

}  // namespace headrace
