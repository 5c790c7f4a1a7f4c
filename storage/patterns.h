#pragma once

#include <map>
#include <string>
#include <vector>

#include "storage/storage.h"

namespace headrace {

// Lists each folder once, and remembers what the listings told about its files.
class FolderListings {
 public:
  // `storage` must outlive it.
  explicit FolderListings(const Storage& storage) : storage_(&storage) {}

  const Storage& storage() const { return *storage_; }
  const std::vector<FolderEntry>& of(const std::string& folder);
  // Null unless its folder was listed, and the listing gave it a size and a version.
  const FolderEntry* find(const std::string& location) const;

  // Locations that lie a page of a listing apart, for the folders in buckets that were listed.
  std::vector<std::string> page_ends() const;
  // Takes those of an earlier job, so that all pages of a listing can be asked for at once.
  void expect_page_ends(const std::vector<std::string>& locations);

 private:
  const Storage* storage_;
  std::map<std::string, std::vector<FolderEntry>, std::less<>> entries_;
  std::map<std::string, std::vector<std::string>> cuts_;  // By folder.
};

// As a shell expands `{a,b}` and `{000..127}`, without nesting. Throws Error past limits::kShards.
std::vector<std::string> expand_braces(const std::string& pattern);

// True if `patterns` is empty, or one of them, read as a shell pattern, matches.
bool matches_any(const std::string& name, const std::vector<std::string>& patterns,
                 bool case_sensitive = false);

// The files that `pattern` stands for, with braces in their order and wildcards in byte order. A
// folder stands for its files that match `in_folder`. Throws Error if a part finds nothing.
std::vector<std::string> find_files(FolderListings& listings, const std::string& pattern,
                                    const std::vector<std::string>& in_folder);

}  // namespace headrace
