#include "operators/readers/folder_scan.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "core/file.h"
#include "core/log.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

// Archivers and file systems leave the named folders behind. As classes they would shift the
// labels.
bool is_hidden(const std::string& name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "lost+found";
}

class Scanner {
 public:
  Scanner(fs::path root, FolderFilters filters, FileAccess access)
      : root_(std::move(root)), filters_(std::move(filters)), access_(std::move(access)) {}

  FileTable scan() {
    const Listing top = list("");
    for (const std::string& folder : top.folders) {
      if (!matches(folder, filters_.classes)) {
        ++table_.ignored_entries;
        continue;
      }
      std::vector<fs::path> ancestors = {fs::canonical(root_)};
      add_tree(folder + "/", static_cast<std::int32_t>(table_.class_names.size()), ancestors);
      table_.class_names.push_back(folder);
    }
    if (table_.entries.empty() && filters_.classes.empty()) {
      table_.class_names.clear();
      for (const std::string& file : top.files) table_.add(file, 0);
    } else if (!top.files.empty()) {
      table_.ignored_entries += std::ssize(top.files);
      log_warning(
          fmt::format("{}: leaving out {} file(s) that lie beside the class folders, such as {}",
                      root_.string(), top.files.size(), top.files.front()));
    }
    if (table_.entries.empty()) {
      throw FileError(
          root_,
          fmt::format("holds no file that matches {} ({} entries are hidden or filtered out)",
                      fmt::join(filters_.files, " "), table_.ignored_entries));
    }
    return std::move(table_);
  }

 private:
  struct Listing {
    std::vector<std::string> files;
    std::vector<std::string> folders;
  };

  bool matches(const std::string& name, const std::vector<std::string>& patterns) const {
    return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
             return fnmatch(pattern.c_str(), name.c_str(),
                            filters_.case_sensitive ? 0 : FNM_CASEFOLD) == 0;
           });
  }

  Listing list(const std::string& prefix) {
    access_.check_read(root_ / prefix);
    Listing listing;
    for (const fs::directory_entry& entry :
         fs::directory_iterator(prefix.empty() ? root_ : root_ / prefix)) {
      std::string name = entry.path().filename();
      std::error_code broken_link;  // Counts as a file, so that reading it reports the cause.
      const bool is_folder = entry.is_directory(broken_link);
      if (is_hidden(name) || (!is_folder && !matches(name, filters_.files))) {
        ++table_.ignored_entries;
      } else {
        (is_folder ? listing.folders : listing.files).push_back(std::move(name));
      }
    }
    std::ranges::sort(listing.files);
    std::ranges::sort(listing.folders);
    return listing;
  }

  void add_tree(const std::string& prefix, std::int32_t label, std::vector<fs::path>& ancestors) {
    fs::path real = fs::canonical(root_ / prefix);
    if (std::ranges::find(ancestors, real) != ancestors.end()) {
      throw FileError(root_ / prefix, "is a link back to a folder that contains it");
    }
    const Listing listing = list(prefix);
    for (const std::string& file : listing.files) table_.add(prefix + file, label);
    ancestors.push_back(std::move(real));
    for (const std::string& folder : listing.folders)
      add_tree(prefix + folder + "/", label, ancestors);
    ancestors.pop_back();
  }

  fs::path root_;
  FolderFilters filters_;
  FileAccess access_;
  FileTable table_;
};

}  // namespace

FileTable scan_folder(const fs::path& root, const FolderFilters& filters,
                      const FileAccess& access) {
  try {
    return Scanner(root, filters, access).scan();
  } catch (const fs::filesystem_error& error) {
    throw FileError(error.path1().empty() ? root : error.path1(),
                    "cannot list the folder: " + error.code().message());
  }
}

}  // namespace headrace
