#include "operators/readers/listing/path_search.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/file.h"
#include "core/system/log.h"
#include "storage/location.h"
#include "storage/patterns.h"

namespace headrace {
namespace {

bool is_sidecar(const std::string& name, const PathFilters& filters) {
  // Spark and its kin leave these three.
  const std::string_view file = name_in_folder(name);
  return file == "_SUCCESS" || file == "_metadata" || file == "_common_metadata" ||
         std::ranges::count(filters.sidecars, extension_of(name)) > 0;
}

void note_the_rest(FolderListings& listings, const std::string& folder, const PathFilters& filters,
                   LeftOut& left_out) {
  const std::string unmatched =
      fmt::format("file(s) that match none of {}", fmt::join(filters.in_folder, " "));
  for (const FolderEntry& entry : listings.of(folder)) {
    if (!entry.is_folder && is_sidecar(entry.name, filters)) continue;
    const bool matches = matches_any(entry.name, filters.in_folder);
    if ((matches && !entry.is_folder && !is_hidden(entry.name)) || is_clutter(entry.name)) continue;
    if (entry.is_folder) {
      left_out.add("folder(s) inside it, which only a wildcard reaches", entry.name + "/");
    } else if (!matches) {
      left_out.add(unmatched, entry.name);
    } else {
      left_out.add_hidden(entry.name);
    }
  }
}

}  // namespace

std::vector<std::string> search_path(FolderListings& listings, const std::string& path,
                                     const PathFilters& filters, LeftOut& left_out) {
  if (path.find("**") != std::string::npos)
    log_warning(path + ": `**` is one level of folders, as `*` is; give a path for each depth");
  std::vector<std::string> files = find_files(listings, path, filters.in_folder);
  std::set<std::string_view> folders;
  for (const std::string& file : files) folders.insert(folder_of(file));
  std::set<std::string> named_extensions;
  for (const std::string& part : expand_braces(path)) {
    const std::string folder = join_location(listings.storage().locate(part), "");
    if (folders.contains(without_query(folder))) {
      note_the_rest(listings, folder, filters, left_out);
    } else {
      named_extensions.insert(extension_of(part));
    }
  }
  std::erase_if(files, [&](const std::string& file) {
    return is_sidecar(file, filters) && !named_extensions.contains(extension_of(file));
  });
  if (files.empty()) throw FileError(path, "stands only for indexes, checksums or notes");
  return files;
}

}  // namespace headrace
