// Readers of whole files.

#include <fmt/format.h>

#include <deque>
#include <map>

#include "core/file.h"
#include "core/hash.h"
#include "operators/families.h"
#include "operators/readers/listing/file_set.h"
#include "operators/readers/listing/left_out.h"
#include "storage/patterns.h"

namespace headrace {
namespace {

class FileReader final : public Reader {
 public:
  FileReader(const BoundNode& node, const Resources& resources)
      : Reader(node, resources), files_(node, storage(), cancellation(), ListColumns::label) {
    Contents contents{.count = files_.size(),
                      .fingerprint = files_.fingerprint,
                      .has_urls = files_.has_urls,
                      .class_names = std::move(files_.table.class_names),
                      .ignored_entries = files_.table.ignored_entries};
    if (node.flag("balance_classes") || node.has("class_weights")) {
      std::vector<std::int32_t> labels;
      labels.reserve(files_.table.entries.size());
      for (const FileTable::Entry& entry : files_.table.entries) labels.push_back(entry.label);
      contents.weights = weigh_groups(labels, node.list<double>("class_weights"), cancellation());
    }
    announce(std::move(contents));
  }

 private:
  void request(std::int64_t record, RecordReads& reads) const override {
    reads.add_file(files_.location(record), 0);
  }

  void deliver(std::int64_t record, const RecordReads& /*reads*/,
               SampleContext& sample) const override {
    sample.allocate_output(1, {1}).mutable_values<std::int32_t>()[0] =
        files_.table.entries[record].label;
  }
  std::string record_name(std::int64_t record) const override { return files_.location(record); }
  std::vector<std::string> files_of(std::int64_t record) const override {
    return {files_.location(record)};
  }

  FileSet files_;
};

class PairedReader final : public Reader {
 public:
  PairedReader(const BoundNode& node, const Resources& resources)
      : Reader(node, resources), sure_filters_(node.list<std::string>("file_filters")) {
    FolderFilters filters = file_filters_of(node);
    filters.keeps_loose_files = true;
    const std::vector<std::string> suffixes = node.list<std::string>("suffixes");
    Contents contents;
    std::vector<Stems> stems;
    for (const std::string& root : node.list<std::string>("file_roots")) {
      Part& part = parts_.emplace_back(Part{storage().locate(root)});
      part.table = scan_folder(part.root, filters, storage(), cancellation());
      contents.ignored_entries += part.table.ignored_entries;
      contents.has_urls = contents.has_urls || is_url(part.root);
      stems.push_back(stems_of(part, suffixes.empty() ? "" : suffixes[stems.size()]));
    }
    for (std::size_t index = 1; index < parts_.size(); ++index)
      drop_unpaired(stems, 0, index, false);
    for (std::size_t index = 1; index < parts_.size(); ++index)
      drop_unpaired(stems, index, 0, node.flag("skip_unpaired"));
    contents.ignored_entries += left_out_.report(node.vertex.describe());
    Hasher hasher;
    for (const auto& [stem, first] : stems.front()) {
      cancellation().check();
      for (std::size_t index = 0; index < parts_.size(); ++index) {
        parts_[index].order.push_back(stems[index].at(stem));
        hasher.add_text(parts_[index].table.path(parts_[index].order.back()));
      }
    }
    contents.count = std::ssize(stems.front());
    contents.fingerprint = hasher.hex();
    announce(std::move(contents));
  }

 private:
  using Stems = std::map<std::string_view, FileTable::Entry>;
  struct Part {
    std::string root{};
    FileTable table{};
    std::vector<FileTable::Entry> order{};

    std::string location(const FileTable::Entry& entry) const {
      return join_location(root, table.path(entry));
    }
  };

  // A file with a rarer extension may be a preview, so it gives way where others are an error.
  bool gives_way(const Part& part, const FileTable::Entry& entry) const {
    return !matches_any(std::string(name_in_folder(part.table.path(entry))), sure_filters_);
  }

  Stems stems_of(const Part& part, const std::string& suffix) {
    Stems stems;
    for (FileTable::Entry entry : part.table.entries) {
      cancellation().check();
      std::string_view stem = part.table.path(entry);
      stem.remove_suffix(extension_of(stem).size());
      if (!stem.ends_with(suffix)) {
        left_out_.add("file(s) that lack their folder's suffix", part.location(entry));
        continue;
      }
      stem.remove_suffix(suffix.size());
      const auto [other, is_new] = stems.emplace(stem, entry);
      if (is_new) continue;
      if (gives_way(part, other->second)) std::swap(entry, other->second);
      if (!gives_way(part, entry)) {
        throw FileError(part.location(entry), fmt::format("differs from {} only in its extension",
                                                          part.table.path(other->second)));
      }
      left_out_.add("file(s) that differ from another only in their extension",
                    part.location(entry));
    }
    return stems;
  }

  // Drops the files of one folder that lack a partner in another, if that is allowed.
  void drop_unpaired(std::vector<Stems>& stems, std::size_t of, std::size_t in, bool is_allowed) {
    std::erase_if(stems[of], [&](const Stems::value_type& file) {
      cancellation().check();
      if (stems[in].contains(file.first)) return false;
      const std::string location = parts_[of].location(file.second);
      if (!is_allowed && !gives_way(parts_[of], file.second)) {
        throw FileError(location,
                        fmt::format("has no partner in {}{}", parts_[in].root,
                                    of == 0 ? "" : "; set skip_unpaired to leave such files out"));
      }
      left_out_.add("file(s) without a partner", location);
      return true;
    });
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    for (int output = 0; const Part& part : parts_)
      reads.add_file(part.location(part.order[record]), output++);
  }
  std::string record_name(std::int64_t record) const override {
    return fmt::to_string(fmt::join(files_of(record), " and "));
  }
  std::vector<std::string> files_of(std::int64_t record) const override {
    std::vector<std::string> files;
    files.reserve(parts_.size());
    for (const Part& part : parts_) files.push_back(part.location(part.order[record]));
    return files;
  }

  std::vector<std::string> sure_filters_;
  LeftOut left_out_;
  std::deque<Part> parts_;  // Stems point into them.
};

Schema file_schema() {
  std::vector<ArgumentSpec> arguments = file_set_arguments(image_file_filters());
  arguments.push_back(
      arg::flag("balance_classes", "Gives every label the same share of an epoch."));
  arguments.push_back(
      arg::reals("class_weights", "The share of an epoch that each label gets.").at_least(0));
  return reader_schema({
      .name = "readers.file",
      .doc = "Reads whole files and their labels from class folders, a flat folder or a list. "
             "`data` is the file's bytes, and `label` is an int32 of shape [1].",
      .outputs = {"data", "label"},
      .arguments = arguments,
      .infer =
          [](const BoundNode& node) {
            check_file_set_arguments(node);
            node.exclude_each_other({"balance_classes", "class_weights"});
            return std::vector<TensorSpec>{{DType::uint8, {kVaries}}, class_label_spec()};
          },
  });
}

std::vector<TensorSpec> infer_paired(const BoundNode& node) {
  const std::size_t count = node.list<std::string>("names").size();
  if (count == 0) throw GraphError("argument 'names' is empty");
  for (const char* argument : {"file_roots", "suffixes"}) {
    if (node.has(argument) && node.list<std::string>(argument).size() != count)
      throw GraphError(
          fmt::format("argument '{}' needs {} values, as 'names' has", argument, count));
  }
  return std::vector(count, TensorSpec{DType::uint8, {kVaries}});
}

}  // namespace

void add_file_readers(Registry& registry) {
  registry.add<FileReader>(file_schema());
  registry.add<PairedReader>(reader_schema({
      .name = "readers.paired",
      .doc = "Reads one file from each of several folders, such as an image and its mask. Files "
             "belong together if their paths agree, but for the extension and a suffix.",
      .outputs_argument = "names",
      .arguments =
          {arg::texts("file_roots", "The folders, searched at any depth.").required().location(),
           arg::texts("names", "The name of the output for each folder.",
                      std::vector{"image", "mask"}),
           arg::texts("suffixes",
                      "For each folder, what its files have before the extension, such as "
                      "`_mask`. Other files are left out."),
           file_filters_argument(image_file_filters()),
           arg::flag("skip_unpaired",
                     "Leaves out files that have no partner in the first folder.")},
      .infer = infer_paired,
  }));
}

}  // namespace headrace
