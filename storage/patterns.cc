#include "storage/patterns.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "core/file.h"
#include "core/limits.h"
#include "core/system/text.h"

namespace headrace {
namespace {

constexpr std::size_t kLongestPattern = 4096;
constexpr std::size_t kMostExpandedBytes = 256 << 20;

[[noreturn]] void refuse_count(const std::string& pattern) {
  throw FileError(pattern, fmt::format("names more than the limit of {} files", limits::kShards));
}

// Empty if `inside` is neither a range nor a list.
std::vector<std::string> choices_of(std::string_view inside, const std::string& pattern) {
  if (inside.find(',') != std::string_view::npos) return split(inside, ',');
  const std::size_t dots = inside.find("..");
  if (dots == std::string_view::npos) return {};
  const std::string_view from = inside.substr(0, dots);
  const auto first = parse_number<std::uint32_t>(from);
  const auto last = parse_number<std::uint32_t>(inside.substr(dots + 2));
  if (!first || !last || *first > *last)
    throw FileError(pattern, fmt::format("{{{}}} is not a rising range of numbers", inside));
  if (*last - *first >= limits::kShards) refuse_count(pattern);
  const std::size_t width = from.starts_with('0') ? std::min<std::size_t>(from.size(), 20) : 1;
  std::vector<std::string> numbers;
  for (std::uint64_t number = *first; number <= *last; ++number)
    numbers.push_back(fmt::format("{:0{}}", number, width));
  return numbers;
}

// What `folder` holds, each with its location. In S3, a careless join leaves keys with `//`, and
// those count as if they had one slash.
std::vector<std::pair<const FolderEntry*, std::string>> contents_of(FolderListings& listings,
                                                                    const std::string& folder) {
  std::vector<std::pair<const FolderEntry*, std::string>> contents;
  for (const FolderEntry& entry : listings.of(folder)) {
    std::string location = join_location(folder, entry.name);
    if (entry.name.empty()) {
      std::ranges::move(contents_of(listings, location + "/"), std::back_inserter(contents));
    } else {
      contents.emplace_back(&entry, std::move(location));
    }
  }
  return contents;
}

void add_matches(FolderListings& listings, const std::string& folder, const std::string& rest,
                 std::vector<std::string>& found) {
  const std::size_t slash = rest.find('/');
  const std::string pattern = rest.substr(0, slash);
  for (const auto& [entry, location] : contents_of(listings, folder)) {
    const std::string& name = entry->name;
    const bool is_folder = entry->is_folder;
    if (is_folder != (slash != std::string::npos)) continue;
    if (name != pattern && (is_hidden(name) || !matches_any(name, {pattern}, true))) continue;
    if (is_folder) {
      add_matches(listings, location, rest.substr(slash + 1), found);
    } else {
      found.push_back(location);
    }
  }
}

// A store has no folders, so a name without an extension stands for one unless it is an object.
bool is_bare_prefix(const Storage& storage, const std::string& path) {
  const std::string_view file = without_query(path);
  const bool can_list = is_in_bucket(path) || is_on_hub(path) || has_shared_signature(path);
  if (!can_list || file.ends_with('/') || file.find_first_of("*?[{") != std::string::npos)
    return false;
  // On the Hub, asking costs nothing more.
  if (!is_on_hub(path) && name_in_folder(path).find('.') != std::string_view::npos) return false;
  try {
    storage.probe(path);
    return false;
  } catch (const UnreadableFile&) {
    return !is_on_hub(path);
  } catch (const FileError&) {
    return true;
  } catch (const AccessRefused&) {
    return true;  // A key that is missing is refused to those who may not list the whole bucket.
  }
}

std::vector<std::string> files_of(FolderListings& listings, const std::string& path,
                                  const std::vector<std::string>& in_folder) {
  const std::string_view file = without_query(path);
  std::vector<std::string> found;
  std::error_code absent;  // If the machine is at fault, opening or listing the path says so.
  if (file.ends_with('/') || (!is_url(path) && std::filesystem::is_directory(path, absent))) {
    for (auto& [entry, location] : contents_of(listings, path)) {
      if (!entry->is_folder && !is_hidden(entry->name) && matches_any(entry->name, in_folder))
        found.push_back(std::move(location));
    }
    if (found.empty())
      throw FileError(path,
                      fmt::format("holds no file that matches {}", fmt::join(in_folder, " ")));
    return found;
  }
  // In a web URL, brackets enclose an address.
  const std::size_t wildcard = file.find_first_of(is_web(path) ? "*" : "*?[");
  if (wildcard == std::string::npos || (!is_url(path) && std::filesystem::exists(path, absent)))
    return {path};
  const std::string folder(folder_of(file.substr(0, wildcard)));
  const std::string_view rest = file.substr(folder.size());
  add_matches(listings, folder + std::string(query_of(path)),
              is_web(path) ? unescape_url(rest) : std::string(rest), found);
  if (found.empty()) throw FileError(path, "matches no file");
  return found;
}

}  // namespace

const std::vector<FolderEntry>& FolderListings::of(const std::string& folder) {
  const std::string name(folder_of(join_location(folder, "")));
  if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
  return entries_[name] = storage_->list(folder, cuts_[name]);
}

const FolderEntry* FolderListings::find(const std::string& location) const {
  const auto folder = entries_.find(folder_of(location));
  if (folder == entries_.end()) return nullptr;
  const std::string_view written = name_in_folder(location);
  const std::string name = is_web(location) ? unescape_url(written) : std::string(written);
  const auto entry = std::ranges::lower_bound(folder->second, name, {}, &FolderEntry::name);
  if (entry == folder->second.end() || entry->name != name || entry->size_bytes < 0 ||
      entry->version.empty())
    return nullptr;
  return &*entry;
}

std::vector<std::string> FolderListings::page_ends() const {
  // A page has 1,000 keys. A part should end within its first, even if some were added.
  constexpr std::size_t kNamesPerPart = 950;
  std::vector<std::string> locations;
  for (const auto& [folder, entries] : entries_) {
    if (!is_in_bucket(folder)) continue;
    for (std::size_t index = kNamesPerPart; index < entries.size(); index += kNamesPerPart)
      locations.push_back(folder + entries[index].name);
  }
  return locations;
}

void FolderListings::expect_page_ends(const std::vector<std::string>& locations) {
  for (const std::string& location : locations)
    cuts_[std::string(folder_of(location))].emplace_back(name_in_folder(location));
}

std::vector<std::string> expand_braces(const std::string& pattern) {
  if (pattern.size() > kLongestPattern)
    throw Error(fmt::format("a path has more than {} bytes", kLongestPattern));
  std::vector<std::string> results = {""};
  for (std::string_view rest = pattern; !rest.empty();) {
    const std::size_t close = std::min(rest.find('}'), rest.size() - 1);
    const std::size_t open = rest[close] == '}' ? rest.rfind('{', close) : std::string_view::npos;
    std::vector<std::string> choices;
    if (open != std::string_view::npos)
      choices = choices_of(rest.substr(open + 1, close - open - 1), pattern);
    const std::string_view literal = rest.substr(0, choices.empty() ? close + 1 : open);
    rest.remove_prefix(close + 1);
    if (choices.empty()) choices = {""};
    const std::size_t count = results.size() * choices.size();
    if (count > limits::kShards || count * pattern.size() > kMostExpandedBytes)
      refuse_count(pattern);
    std::vector<std::string> longer;
    for (const std::string& start : results) {
      for (const std::string& choice : choices)
        longer.emplace_back(start).append(literal) += choice;
    }
    results = std::move(longer);
  }
  return results;
}

bool matches_any(const std::string& name, const std::vector<std::string>& patterns,
                 bool case_sensitive) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return fnmatch(pattern.c_str(), name.c_str(), case_sensitive ? 0 : FNM_CASEFOLD) == 0;
         });
}

std::vector<std::string> find_files(FolderListings& listings, const std::string& pattern,
                                    const std::vector<std::string>& in_folder) {
  const Storage& storage = listings.storage();
  if (is_bare_prefix(storage, pattern))
    return files_of(listings, join_location(pattern, ""), in_folder);
  std::vector<std::string> found;
  for (const std::string& path : expand_braces(pattern)) {
    std::ranges::move(files_of(listings, storage.locate(path), in_folder),
                      std::back_inserter(found));
    if (std::ssize(found) > limits::kShards) refuse_count(pattern);
  }
  return found;
}

}  // namespace headrace
