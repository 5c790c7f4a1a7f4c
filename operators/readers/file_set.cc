#include "operators/readers/file_set.h"

#include <fmt/format.h>

#include "core/hash.h"
#include "operators/readers/file_list.h"
#include "operators/readers/folder_scan.h"

namespace headrace {

FileSet::FileSet(const BoundNode& node, const Storage& storage, bool needs_labels) {
  if (node.has("file_list")) root = folder_of(node.text("file_list"));
  if (node.has("file_root")) root = node.text("file_root");
  root = storage.locate(root);
  if (node.has("file_list")) {
    const std::string list = storage.locate(node.text("file_list"));
    table = parse_file_list(storage.read_whole(list, limits::kFileListBytes), list, needs_labels);
  } else if (node.has("files")) {
    const std::vector<std::int64_t> labels = node.list<std::int64_t>("labels");
    for (const std::string& file : node.list<std::string>("files"))
      table.add(file, static_cast<std::int32_t>(labels.empty() ? size() : labels[size()]));
  } else {
    table = scan_folder(root,
                        {node.list<std::string>("file_filters"),
                         node.list<std::string>("dir_filters"), node.flag("case_sensitive_filter")},
                        storage);
  }
}

std::string FileSet::fingerprint() const {
  Hasher hasher;
  for (const FileTable::Entry& entry : table.entries)
    hasher.add_text(table.path(entry)).add_number(entry.label);
  return hasher.hex();
}

bool FileSet::has_urls() const {
  return is_url(root) || std::ranges::any_of(table.entries, [&](const FileTable::Entry& entry) {
           return is_url(table.path(entry));
         });
}

std::vector<ArgumentSpec> file_set_arguments(const std::vector<std::string>& default_filters) {
  return {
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
       .fallback = default_filters},
      {.name = "dir_filters",
       .type = ArgumentType::texts,
       .doc = "Shell patterns for the names of class folders."},
      {.name = "case_sensitive_filter",
       .type = ArgumentType::flag,
       .doc = "Makes the patterns mind letter case.",
       .fallback = false},
  };
}

void check_file_set_arguments(const BoundNode& node) {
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
}

std::vector<std::string> image_file_filters() {
  return {"*.jpg", "*.jpeg", "*.png", "*.ppm", "*.bmp", "*.pgm", "*.tif", "*.tiff", "*.webp"};
}

}  // namespace headrace
