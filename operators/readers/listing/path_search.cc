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
  return std::ranges::count(filters.sidecars, extension_of(name)) > 0;
}

void note_the_rest(const Storage& storage, const std::string& folder, const PathFilters& filters,
                   LeftOut& left_out) {
  const std::string unmatched =
      fmt::format("file(s) that match none of {}", fmt::join(filters.in_folder, " "));
  for (const FolderEntry& entry : storage.list(folder)) {
    const bool matches = matches_any(entry.name, filters.in_folder);
    if (is_clutter(entry.name) || (!entry.is_folder && is_sidecar(entry.name, filters))) continue;
    if (entry.is_folder) {
      left_out.add("folder(s) inside it, which only a wildcard reaches", entry.name + "/");
    } else if (!matches) {
      left_out.add(unmatched, entry.name);
    } else if (is_hidden(entry.name)) {
      left_out.add_hidden(entry.name);
    }
  }
}

}  // namespace

std::vector<std::string> search_path(const Storage& storage, const std::string& path,
                                     const PathFilters& filters, LeftOut& left_out) {
  if (path.find("**") != std::string::npos)
    log_warning(path + ": `**` is one level of folders, as `*` is; give a path for each depth");
  std::vector<std::string> files = find_files(storage, path, filters.in_folder);
  std::set<std::string> folders;
  for (const std::string& file : files) folders.emplace(folder_of(file));
  std::set<std::string> named_extensions;
  for (const std::string& part : expand_braces(path)) {
    const std::string folder = join_location(storage.locate(part), "");
    if (folders.contains(folder)) {
      note_the_rest(storage, folder, filters, left_out);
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
