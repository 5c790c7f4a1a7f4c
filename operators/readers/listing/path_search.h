#pragma once

#include <string>
#include <vector>

#include "operators/readers/listing/left_out.h"
#include "storage/patterns.h"

namespace headrace {

struct PathFilters {
  std::vector<std::string> in_folder{};  // Shell patterns for the files of a folder.
  // The extensions of indexes, checksums and notes that lie among such files. They are passed over
  // unless the path itself ends in one.
  std::vector<std::string> sidecars{};
};

// Returns the files that one entry of a reader's `paths` stands for. If the entry names a folder,
// the other things in that folder are added to `left_out`. Throws Error if no file is found.
std::vector<std::string> search_path(FolderListings& listings, const std::string& path,
                                     const PathFilters& filters, LeftOut& left_out);

}  // namespace headrace
