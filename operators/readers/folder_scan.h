#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/file_access.h"
#include "operators/readers/file_table.h"

namespace headrace {

// Shell patterns. An empty list admits everything.
struct FolderFilters {
  std::vector<std::string> files{};
  std::vector<std::string> classes{};
  bool case_sensitive = false;
};

// Lists class folders or a flat folder, in an order that is the same on every file system.
// Paths are relative to `root`. Throws Error if a folder cannot be read or nothing is found.
FileTable scan_folder(const std::filesystem::path& root, const FolderFilters& filters,
                      const FileAccess& access = {});

}  // namespace headrace
