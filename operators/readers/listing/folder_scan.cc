#include "operators/readers/listing/folder_scan.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/file.h"
#include "core/system/log.h"
#include "core/system/parallel.h"
#include "operators/readers/listing/left_out.h"
#include "storage/patterns.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kDeepestFolder = 256;

class Scanner {
 public:
  Scanner(const std::string& root, const FolderFilters& filters, const Storage& storage,
          Cancellation cancellation)
      : root_(root), filters_(filters), storage_(storage), cancellation_(cancellation) {}

  FileTable scan() {
    const Listing top = list("");
    if (!top.folders.empty() && top.folders.front().empty()) {
      throw FileError(root_, fmt::format("has keys that start with {}/, which belong to no class; "
                                         "rename them, or make that the root",
                                         join_location(root_, "")));
    }
    FileTable table = scan_classes(top.folders);
    if (filters_.keeps_loose_files || (table.entries.empty() && filters_.classes.empty())) {
      table.class_names.clear();
      for (const std::string& file : top.files) table.add(file, 0);
    } else {
      for (const std::string& file : top.files)
        left_out_.add("file(s) that lie beside the class folders", file);
      warn_of_empty_classes(table);
    }
    table.ignored_entries = left_out_.report(root_);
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

  // Returns the folder's location with all links resolved. If that fails, it returns an empty
  // string and no error, since listing the folder will report the cause.
  std::string real_location(const std::string& prefix) const {
    std::error_code listing_reports_it;
    const std::string location = location_of(prefix);
    return is_url(location) ? location : fs::canonical(location, listing_reports_it).string();
  }

  // Storage lists a broken link as a file. One without an extension probably led to a folder, which
  // may have been a whole class, so it always deserves a warning.
  bool is_lost_folder(const std::string& path) const {
    std::error_code is_lost;
    return !is_url(root_) && extension_of(path).empty() && !fs::exists(location_of(path), is_lost);
  }

  void leave_out_unmatched(const std::string& path) {
    if (is_lost_folder(path)) return left_out_.add("link(s) that lead nowhere", path);
    if (filters_.is_users_choice || is_clutter(path)) return left_out_.add_expected();
    left_out_.add("file(s) of other kinds, unless `file_filters` names them", path);
  }

  Listing list(const std::string& prefix) {
    cancellation_.check();
    Listing listing;
    for (FolderEntry& entry : storage_.list(location_of(prefix))) {
      cancellation_.check();
      const bool is_class = entry.is_folder && prefix.empty();
      if (!entry.is_folder && !matches_any(entry.name, filters_.files, filters_.case_sensitive)) {
        if (is_hidden(entry.name)) {
          left_out_.add_expected();
        } else {
          leave_out_unmatched(prefix + entry.name);
        }
      } else if (is_class && !matches_any(entry.name, filters_.classes, filters_.case_sensitive)) {
        left_out_.add_expected();
      } else if (is_hidden(entry.name)) {
        left_out_.add_hidden(prefix + entry.name);
      } else {
        (entry.is_folder ? listing.folders : listing.files).push_back(std::move(entry.name));
      }
    }
    return listing;
  }

  void warn_of_empty_classes(const FileTable& table) const {
    std::vector<bool> has_files(table.class_names.size());
    for (const FileTable::Entry& entry : table.entries) has_files[entry.label] = true;
    const auto first = std::find(has_files.begin(), has_files.end(), false);
    if (first == has_files.end() || table.entries.empty()) return;
    log_warning(fmt::format("{}: {} class folder(s) take a label but give no sample, such as {}",
                            root_, std::count(first, has_files.end(), false),
                            table.class_names[first - has_files.begin()]));
  }

  FileTable scan_classes(const std::vector<std::string>& folders) {
    std::vector<FileTable> classes(folders.size());
    visit_in_parallel(folders.size(), [&](std::size_t label) {
      std::vector<std::string> ancestors = {real_location("")};
      add_tree(folders[label] + "/", ancestors, classes[label]);
    });
    FileTable table{.class_names = folders};
    for (std::int32_t label = 0; label < std::ssize(classes); ++label) {
      cancellation_.check();
      const FileTable files = std::move(classes[label]);
      for (const FileTable::Entry& entry : files.entries) table.add(files.path(entry), label);
    }
    return table;
  }

  void add_tree(const std::string& prefix, std::vector<std::string>& ancestors, FileTable& table) {
    std::string real = real_location(prefix);
    if (!real.empty() && std::ranges::find(ancestors, real) != ancestors.end())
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
  Cancellation cancellation_;
  LeftOut left_out_;
};

}  // namespace

FileTable scan_folder(const std::string& root, const FolderFilters& filters, const Storage& storage,
                      Cancellation cancellation) {
  if (root.empty()) throw Error("the name of the folder is empty");
  return Scanner(root, filters, storage, cancellation).scan();
}

}  // namespace headrace
