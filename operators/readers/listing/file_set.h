#pragma once

#include <string>
#include <vector>

#include "formats/records/file_list.h"
#include "graph/bound_node.h"
#include "operators/readers/listing/folder_scan.h"
#include "operators/readers/reader.h"

namespace headrace {

// The files that a reader's `file_root`, `file_list` or `files` give.
struct FileSet {
  FileSet(const BoundNode& node, const Storage& storage, const Cancellation& cancellation,
          ListColumns columns);

  std::int64_t size() const { return std::ssize(table.entries); }
  std::string location(std::int64_t index) const {
    return join_location(root, table.path(table.entries[index]));
  }

  FileTable table;
  std::string root;
  std::string fingerprint;
  bool has_urls = false;
};

// Returns a reader's `file_filters`. If the argument is unset and its default is the list for
// images, the result also admits rarer extensions that the decoder reads, such as .gif and .jfif.
FolderFilters file_filters_of(const BoundNode& node);

std::vector<ArgumentSpec> file_set_arguments(const std::vector<std::string>& default_filters);
void check_file_set_arguments(const BoundNode& node);

// The extensions that torchvision's ImageFolder lists. A file that matches is listed even if no
// decoder can read it, so that it gives an error instead of silently shrinking the dataset.
std::vector<std::string> image_file_filters();
ArgumentSpec file_filters_argument(const std::vector<std::string>& default_filters);

}  // namespace headrace
