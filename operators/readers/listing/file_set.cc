#include "operators/readers/listing/file_set.h"

#include <fmt/format.h>

#include <array>

#include "core/hash.h"
#include "core/system/environment.h"
#include "operators/readers/listing/class_names.h"

namespace headrace {
namespace {

// These are listed when `file_filters` is unset, but are not in that argument's default value. So
// passing the default value gives exactly torchvision's list, and leaves the graph's fingerprint as
// it is. `open_job` relies on that to resume older checkpoints.
constexpr std::array kRarerImageFilters = {"*.gif", "*.jfif", "*.jpe",  "*.jif", "*.pjpeg",
                                           "*.pjp", "*.mpo",  "*.apng", "*.pbm", "*.pnm"};

}  // namespace

FileSet::FileSet(const BoundNode& node, const Storage& storage, const Cancellation& cancellation,
                 ListColumns columns) {
  if (node.has("file_list")) root = parent_location(node.text("file_list"));
  if (node.has("file_root")) root = node.text("file_root");
  root = storage.locate(root);
  if (node.has("file_list")) {
    const std::string list = storage.locate(node.text("file_list"));
    table = parse_file_list(read_listing(storage, list, limits::kFileListBytes), list, columns,
                            cancellation);
  } else if (node.has("files")) {
    const std::vector<std::int64_t> labels = node.list<std::int64_t>("labels");
    for (const std::string& file : node.list<std::string>("files"))
      table.add(with_home_folder(file),
                static_cast<std::int32_t>(labels.empty() ? size() : labels[size()]));
  } else {
    FolderFilters filters = file_filters_of(node);
    filters.classes = node.list<std::string>("dir_filters");
    filters.case_sensitive = node.flag("case_sensitive_filter");
    table = scan_folder(root, filters, storage, cancellation);
    if (columns != ListColumns::none) warn_of_alike_classes(table.class_names, root, cancellation);
  }
  Hasher hasher;
  has_urls = is_url(root);
  for (const FileTable::Entry& entry : table.entries) {
    cancellation.check();
    hasher.add_text(table.path(entry)).add_number(entry.label);
    has_urls = has_urls || is_url(table.path(entry));
  }
  fingerprint = hasher.hex();
}

FolderFilters file_filters_of(const BoundNode& node) {
  FolderFilters filters{.files = node.list<std::string>("file_filters"),
                        .is_users_choice = node.has("file_filters")};
  if (!filters.is_users_choice && filters.files == image_file_filters())
    filters.files.insert(filters.files.end(), kRarerImageFilters.begin(), kRarerImageFilters.end());
  return filters;
}

ArgumentSpec file_filters_argument(const std::vector<std::string>& default_filters) {
  std::string doc = "Shell patterns for the names of files.";
  if (default_filters == image_file_filters())
    doc += fmt::format(" Unless it is given, `{}` count too.", fmt::join(kRarerImageFilters, " "));
  return arg::texts("file_filters", doc, default_filters);
}

std::vector<ArgumentSpec> file_set_arguments(const std::vector<std::string>& default_filters) {
  return {
      arg::text("file_root", "The folder to search, or that listed paths start from.").location(),
      arg::text("file_list", "A text file with a path and a label on each line.").location(),
      arg::texts("files", "The paths themselves."),
      arg::integers("labels", "One for each of `files`; by default its index.")
          .within(INT32_MIN, INT32_MAX),
      file_filters_argument(default_filters),
      arg::texts("dir_filters", "Shell patterns for the names of class folders."),
      arg::flag("case_sensitive_filter", "Makes the patterns mind letter case."),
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
