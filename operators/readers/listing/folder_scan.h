#pragma once

#include <string>
#include <vector>

#include "core/system/cancellation.h"
#include "formats/records/file_table.h"
#include "storage/storage.h"

namespace headrace {

// Shell patterns. An empty list admits everything.
struct FolderFilters {
  std::vector<std::string> files{};
  std::vector<std::string> classes{};
  bool case_sensitive = false;
  bool keeps_loose_files = false;  // Those that lie beside folders.
  bool is_users_choice = true;     // Otherwise files that do not match get a warning.
};

// Lists class folders or a flat folder, in an order that is the same on every file system.
// Paths are relative to `root`. Throws Error if a folder cannot be read or nothing is found.
// It warns of what it leaves out.
FileTable scan_folder(const std::string& root, const FolderFilters& filters,
                      const Storage& storage = Storage(), Cancellation cancellation = {});

}  // namespace headrace
