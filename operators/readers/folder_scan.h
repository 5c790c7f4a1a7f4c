#pragma once

#include <string>
#include <vector>

#include "operators/readers/file_table.h"
#include "operators/storage/storage.h"

namespace headrace {

// Shell patterns. An empty list admits everything.
struct FolderFilters {
  std::vector<std::string> files{};
  std::vector<std::string> classes{};
  bool case_sensitive = false;
  bool keeps_loose_files = false;  // Those that lie beside folders.
};

// Lists class folders or a flat folder, in an order that is the same on every file system.
// Paths are relative to `root`. Throws Error if a folder cannot be read or nothing is found.
FileTable scan_folder(const std::string& root, const FolderFilters& filters,
                      const Storage& storage = Storage());

}  // namespace headrace
