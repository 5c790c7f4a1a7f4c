#pragma once

#include <string>
#include <string_view>

// A location is a local path, an http(s):// URL as a browser shows it, or s3://BUCKET/KEY.
namespace headrace {

// True for s3://, http:// and https://.
bool is_url(std::string_view location);
inline bool is_s3(std::string_view location) { return location.starts_with("s3://"); }

// `path` itself if it is absolute or a URL, or if `folder` is empty.
std::string join_location(std::string_view folder, std::string_view path);

// Empty for a bare name.
std::string_view folder_of(std::string_view location);
std::string_view name_in_folder(std::string_view location);

// Percent-encodes all but letters, digits, `-._~` and the characters of `kept`.
std::string escape_url(std::string_view text, std::string_view kept = "");

// Archivers and file systems leave such entries behind. As classes they would shift the labels.
bool is_hidden(std::string_view name);

}  // namespace headrace
