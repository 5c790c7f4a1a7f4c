#include "operators/readers/folder_scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "core/file.h"
#include "core/log.h"
#include "core/parallel.h"
#include "operators/storage/patterns.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kDeepestFolder = 256;

class Scanner {
 public:
  Scanner(const std::string& root, const FolderFilters& filters, const Storage& storage)
      : root_(root), filters_(filters), storage_(storage) {}

  FileTable scan() {
    Listing top = list("");
    ignored_ += static_cast<std::int64_t>(std::erase_if(top.folders, [&](const std::string& name) {
      return !matches_any(name, filters_.classes, filters_.case_sensitive);
    }));
    FileTable table = scan_classes(top.folders);
    if (filters_.keeps_loose_files || (table.entries.empty() && filters_.classes.empty())) {
      table.class_names.clear();
      for (const std::string& file : top.files) table.add(file, 0);
    } else if (!top.files.empty()) {
      ignored_ += std::ssize(top.files);
      log_warning(
          fmt::format("{}: leaving out {} file(s) that lie beside the class folders, such as {}",
                      root_, top.files.size(), top.files.front()));
    }
    table.ignored_entries = ignored_;
    if (table.entries.empty()) {
      throw FileError(
          root_,
          fmt::format("holds no file that matches {} ({} entries are hidden or filtered out)",
                      fmt::join(filters_.files, " "), table.ignored_entries));
    }
    return table;
  }

 private:
  struct Listing {
    std::vector<std::string> files;
    std::vector<std::string> folders;
  };

  std::string location_of(const std::string& prefix) const {
    return prefix.empty() ? root_ : join_location(root_, prefix);
  }

  std::string real_location(const std::string& prefix) const {
    std::error_code listing_reports_it;
    const std::string location = location_of(prefix);
    return is_url(location) ? location : fs::canonical(location, listing_reports_it).string();
  }

  Listing list(const std::string& prefix) {
    Listing listing;
    for (auto& [name, is_folder] : storage_.list(location_of(prefix))) {
      if (is_hidden(name) ||
          (!is_folder && !matches_any(name, filters_.files, filters_.case_sensitive))) {
        ++ignored_;
      } else {
        (is_folder ? listing.folders : listing.files).push_back(std::move(name));
      }
    }
    return listing;
  }

  FileTable scan_classes(const std::vector<std::string>& folders) {
    std::vector<FileTable> classes(folders.size());
    visit_in_parallel(folders.size(), [&](std::size_t label) {
      std::vector<std::string> ancestors = {real_location("")};
      add_tree(folders[label] + "/", ancestors, classes[label]);
    });
    FileTable table{.class_names = folders};
    for (std::int32_t label = 0; label < std::ssize(classes); ++label) {
      const FileTable files = std::move(classes[label]);
      for (const FileTable::Entry& entry : files.entries) table.add(files.path(entry), label);
    }
    return table;
  }

  void add_tree(const std::string& prefix, std::vector<std::string>& ancestors, FileTable& table) {
    std::string real = real_location(prefix);
    if (std::ranges::find(ancestors, real) != ancestors.end())
      throw FileError(location_of(prefix), "is a link back to a folder that contains it");
    if (ancestors.size() > kDeepestFolder)
      throw FileError(location_of(prefix), fmt::format("lies over {} deep", kDeepestFolder));
    const Listing listing = list(prefix);
    for (const std::string& file : listing.files) table.add(prefix + file, 0);
    ancestors.push_back(std::move(real));
    for (const std::string& folder : listing.folders)
      add_tree(prefix + folder + "/", ancestors, table);
    ancestors.pop_back();
  }

  const std::string& root_;
  const FolderFilters& filters_;
  const Storage& storage_;
  std::atomic<std::int64_t> ignored_ = 0;
};

}  // namespace

FileTable scan_folder(const std::string& root, const FolderFilters& filters,
                      const Storage& storage) {
  if (root.empty()) throw Error("the name of the folder is empty");
  return Scanner(root, filters, storage).scan();
}

}  // namespace headrace
