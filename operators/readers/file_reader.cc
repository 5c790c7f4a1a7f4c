#include <fmt/format.h>

#include <filesystem>

#include "core/file.h"
#include "core/hash.h"
#include "core/limits.h"
#include "operators/families.h"
#include "operators/readers/file_list.h"
#include "operators/readers/folder_scan.h"

namespace headrace {
namespace {

FileTable find_files(const BoundNode& node, const FileAccess& access) {
  if (node.has("file_list")) return read_file_list(access.locate(node.text("file_list")), access);
  if (!node.has("files")) {
    return scan_folder(access.locate(node.text("file_root")),
                       {node.list<std::string>("file_filters"),
                        node.list<std::string>("dir_filters"), node.flag("case_sensitive_filter")},
                       access);
  }
  FileTable table;
  const std::vector<std::int64_t> labels = node.list<std::int64_t>("labels");
  for (const std::string& file : node.list<std::string>("files")) {
    const std::int64_t index = std::ssize(table.entries);
    table.add(file, static_cast<std::int32_t>(labels.empty() ? index : labels[index]));
  }
  return table;
}

// What goes before each relative path.
std::string root_prefix(const BoundNode& node, const FileAccess& access) {
  std::filesystem::path root;
  if (node.has("file_list")) root = std::filesystem::path(node.text("file_list")).parent_path();
  if (node.has("file_root")) root = node.text("file_root");
  root = access.locate(root);
  return root.empty() ? "" : (root / "").string();
}

class FileReader final : public Operator {
 public:
  FileReader(const BoundNode& node, const Resources& resources)
      : access_(resources.files),
        table_(find_files(node, access_)),
        root_(root_prefix(node, access_)),
        max_file_bytes_(node.integer("max_file_bytes")) {
    Hasher hasher;
    for (const FileTable::Entry& entry : table_.entries)
      hasher.add_text(table_.path(entry)).add_number(entry.label);
    dataset_ = {.size = std::ssize(table_.entries),
                .shuffle = node.flag("random_shuffle"),
                .fingerprints = {hasher.hex()},
                .class_names = std::move(table_.class_names),
                .ignored_entries = table_.ignored_entries};
  }

  void run(SampleContext& sample) const override {
    const FileTable::Entry& entry = table_.entries[sample.sample_id()];
    std::string path = sample_name(sample.sample_id());
    sample.set_origin(path);
    try {
      const InputFile file(std::move(path), max_file_bytes_, access_);
      if (file.size_bytes() == 0) throw SampleError("the file is empty");
      file.read(0, sample.allocate_output(0, {file.size_bytes()}).mutable_bytes());
    } catch (const FileError& error) {
      throw SampleError(error.reason());
    }
    sample.allocate_output(1, {1}).mutable_values<std::int32_t>()[0] = entry.label;
  }

  const Dataset* dataset() const override { return &dataset_; }

  std::string sample_name(std::int64_t sample_id) const override {
    const std::string path(table_.path(table_.entries[sample_id]));
    return path.starts_with('/') ? path : root_ + path;
  }

 private:
  FileAccess access_;
  FileTable table_;
  std::string root_;
  std::int64_t max_file_bytes_;
  Dataset dataset_;
};

std::vector<TensorSpec> infer(const BoundNode& node) {
  node.exclude_each_other({"file_list", "files", "file_filters"});
  node.exclude_each_other({"file_list", "files", "dir_filters"});
  if (!node.has("file_root") && !node.has("file_list") && !node.has("files")) {
    throw GraphError("needs argument 'file_root', 'file_list' or 'files'");
  }
  const std::size_t file_count = node.list<std::string>("files").size();
  const std::size_t label_count = node.list<std::int64_t>("labels").size();
  if (node.has("files") && file_count == 0) throw GraphError("argument 'files' is empty");
  if (node.has("labels") && label_count != file_count) {
    throw GraphError(fmt::format("there are {} labels for {} files", label_count, file_count));
  }
  return {{DType::uint8, {kVaries}}, {DType::int32, {1}}};
}

}  // namespace

void add_file_reader(Registry& registry) {
  // torchvision's list. A format that no decoder reads gives an error, not a smaller dataset.
  const std::vector<std::string> image_files = {"*.jpg", "*.jpeg", "*.png",  "*.ppm", "*.bmp",
                                                "*.pgm", "*.tif",  "*.tiff", "*.webp"};
  registry.add<FileReader>({
      .name = "readers.file",
      .doc = "Reads whole files and their labels from class folders, a flat folder or a list. "
             "`data` is the file's bytes, and `label` is an int32 of shape [1].",
      .outputs = {"data", "label"},
      .arguments =
          {
              {.name = "file_root",
               .type = ArgumentType::text,
               .doc = "The folder to search, or that listed paths start from.",
               .location = true},
              {.name = "file_list",
               .type = ArgumentType::text,
               .doc = "A text file with a path and a label on each line.",
               .location = true},
              {.name = "files", .type = ArgumentType::texts, .doc = "The paths themselves."},
              {.name = "labels",
               .type = ArgumentType::integers,
               .doc = "One for each of `files`; by default its index.",
               .minimum = INT32_MIN,
               .maximum = INT32_MAX},
              {.name = "file_filters",
               .type = ArgumentType::texts,
               .doc = "Shell patterns for the names of files.",
               .fallback = image_files},
              {.name = "dir_filters",
               .type = ArgumentType::texts,
               .doc = "Shell patterns for the names of class folders."},
              {.name = "case_sensitive_filter",
               .type = ArgumentType::flag,
               .doc = "Makes the patterns mind letter case.",
               .fallback = false},
              {.name = "max_file_bytes",
               .type = ArgumentType::integer,
               .doc = "A larger file is a bad sample.",
               .fallback = limits::kSampleFileBytes,
               .minimum = 1,
               .maximum = limits::kTensorBytes},
              shuffle_argument(),
          },
      .renamed_arguments = {{"shuffle_after_epoch", "random_shuffle"}},
      .removed_arguments = {{"initial_fill", "the shuffle covers the whole dataset"}},
      .random = true,
      .needs_whole_steps = true,
      .infer = infer,
  });
}

}  // namespace headrace
