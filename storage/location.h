#pragma once

#include <string>
#include <string_view>

// A location is a local path, an http(s):// URL as a browser shows it, s3://BUCKET/KEY,
// gs://BUCKET/KEY, or hf://datasets/OWNER/NAME[@REVISION]/PATH. Only a web URL has a query.
namespace headrace {

inline bool is_web(std::string_view location) {
  return location.starts_with("http://") || location.starts_with("https://");
}
inline bool is_in_bucket(std::string_view location) {
  return location.starts_with("s3://") || location.starts_with("gs://");
}
inline bool is_on_hub(std::string_view location) { return location.starts_with("hf://"); }
inline bool is_url(std::string_view location) {
  return is_web(location) || is_in_bucket(location) || is_on_hub(location);
}

std::string_view without_query(std::string_view location);
// With its question mark, or empty.
inline std::string_view query_of(std::string_view location) {
  return location.substr(without_query(location).size());
}
// True if its query is one of Azure's shared access signatures, which serve a whole container.
bool has_shared_signature(std::string_view location);
// Without the user, the password, and the parts of the query that sign it. What remains names the
// object, and stays the same when a signature is renewed.
std::string without_signature(std::string_view location);
// The scheme, host and port of a web URL.
std::string origin_of(std::string_view url);

// `path` itself if it is absolute or a URL, or if `folder` is empty. A query stays at the end.
std::string join_location(std::string_view folder, std::string_view path);
// Another file, whose name ends in `ending` in place of the last `cut` characters.
std::string with_ending(std::string_view location, std::size_t cut, std::string_view ending);

// Empty for a bare name. Neither has the query.
std::string_view folder_of(std::string_view location);
std::string_view name_in_folder(std::string_view location);
// `folder_of`, with the query if that holds for the file's neighbours too.
std::string parent_location(std::string_view location);

// Percent-encodes all but letters, digits, `-._~` and the characters of `kept`.
std::string escape_url(std::string_view text, std::string_view kept = "");
std::string unescape_url(std::string_view text);

// Archivers and file systems leave such entries behind. As classes they would shift the labels.
bool is_hidden(std::string_view name);

// The parts of a location on the Hugging Face Hub.
struct HubLocation {
  // Throws Error for another form.
  static HubLocation parse(std::string_view location);
  // With `at` as its revision, or with none if that is empty.
  std::string to_string(std::string_view at) const;

  std::string repository{};  // OWNER/NAME.
  std::string revision{};    // Empty if it names none.
  std::string path{};
};

}  // namespace headrace
