#pragma once

#include <string>
#include <vector>

#include "core/system/cancellation.h"
#include "formats/records/file_table.h"
#include "storage/storage.h"

namespace headrace {

// `files` and `classes` are shell patterns for the names of files and of class folders. An empty
// list admits everything.
struct FolderFilters {
  std::vector<std::string> files{};
  std::vector<std::string> classes{};
  bool case_sensitive = false;
  // If true, files directly in the root are listed even if it has folders too.
  bool keeps_loose_files = false;
  // False if `files` is a default that the user did not choose. Files that it leaves out then get a
  // warning.
  bool is_users_choice = true;
};

// Lists class folders or a flat folder, in an order that is the same on every file system.
// Paths are relative to `root`. Throws Error if a folder cannot be read or nothing is found.
// It warns of what it leaves out.
FileTable scan_folder(const std::string& root, const FolderFilters& filters,
                      const Storage& storage = Storage(), Cancellation cancellation = {});

}  // namespace headrace
