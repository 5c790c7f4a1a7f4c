#pragma once

#include <string>
#include <vector>

#include "formats/records/file_table.h"
#include "graph/bound_node.h"
#include "operators/readers/listing/folder_scan.h"
#include "operators/readers/reader.h"

namespace headrace {

// The files that a reader's `file_root`, `file_list` or `files` give.
struct FileSet {
  FileSet(const BoundNode& node, const Storage& storage, const Cancellation& cancellation,
          bool needs_labels);

  std::int64_t size() const { return std::ssize(table.entries); }
  std::string location(std::int64_t index) const {
    return join_location(root, table.path(table.entries[index]));
  }

  FileTable table;
  std::string root;
  std::string fingerprint;
  bool has_urls = false;
};

// A reader's `file_filters`. If it leaves the default for images, they also admit the other names
// that the decoder's formats go by.
FolderFilters file_filters_of(const BoundNode& node);

std::vector<ArgumentSpec> file_set_arguments(const std::vector<std::string>& default_filters);
void check_file_set_arguments(const BoundNode& node);

// torchvision's list. A format that no decoder reads gives an error, not a smaller dataset.
std::vector<std::string> image_file_filters();
ArgumentSpec file_filters_argument(const std::vector<std::string>& default_filters);

}  // namespace headrace
