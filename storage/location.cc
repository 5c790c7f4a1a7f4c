#include "storage/location.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/system/text.h"

namespace headrace {
namespace {

constexpr std::string_view kHubStart = "hf://datasets/";

std::vector<std::string> parameters_of(std::string_view location) {
  const std::string_view query = query_of(location);
  return query.empty() ? std::vector<std::string>() : split(query.substr(1), '&');
}

bool signs(std::string_view parameter, bool is_azure) {
  constexpr std::array kCommon = {"signature",   "expires", "awsaccesskeyid", "googleaccessid",
                                  "key-pair-id", "policy",  "token",          "access_token"};
  constexpr std::array kOfAzure = {"sig",   "se",  "st",  "sp",  "sv",  "sr",    "spr",   "sip",
                                   "si",    "ss",  "srt", "sdd", "ses", "skoid", "sktid", "saoid",
                                   "suoid", "skt", "ske", "sks", "skv", "scid"};
  const std::string name = lowercase(parameter.substr(0, parameter.find('=')));
  return name.starts_with("x-amz-") || name.starts_with("x-goog-") ||
         std::ranges::count(kCommon, name) > 0 ||
         (is_azure && std::ranges::count(kOfAzure, name) > 0);
}

// Where the host starts, after any user and password, and where the port ends.
std::pair<std::size_t, std::size_t> host_range(std::string_view url) {
  const std::size_t start = url.find("://") + 3;
  const std::size_t end = std::min(url.find_first_of("/?#", start), url.size());
  const std::size_t at = url.substr(0, end).rfind('@');
  return {at == std::string_view::npos ? start : at + 1, end};
}

}  // namespace

std::string_view without_query(std::string_view location) {
  return is_web(location) ? location.substr(0, location.find('?')) : location;
}

bool has_shared_signature(std::string_view location) {
  return std::ranges::any_of(parameters_of(location),
                             [](const std::string& part) { return part.starts_with("sig="); });
}

std::string without_signature(std::string_view location) {
  if (!is_web(location)) return std::string(location);
  std::vector<std::string> kept = parameters_of(location);
  const bool is_azure = has_shared_signature(location);
  std::erase_if(kept, [&](const std::string& part) { return signs(part, is_azure); });
  return fmt::format("{}{}{}{}", location.substr(0, location.find("://") + 3),
                     without_query(location).substr(host_range(location).first),
                     kept.empty() ? "" : "?", fmt::join(kept, "&"));
}

std::string origin_of(std::string_view url) {
  const auto [start, end] = host_range(url);
  return lowercase(url.substr(0, url.find("://") + 3)) + lowercase(url.substr(start, end - start));
}

std::string join_location(std::string_view folder, std::string_view path) {
  if (folder.empty() || is_url(path) || path.starts_with('/')) return std::string(path);
  std::string joined(without_query(folder));
  if (!joined.ends_with('/')) joined += '/';
  if (!is_url(folder)) return joined.append(path);
  while (path.starts_with("./")) path.remove_prefix(2);
  if (!is_web(folder)) return joined.append(path);
  return joined.append(escape_url(path, "/")).append(query_of(folder));
}

std::string with_ending(std::string_view location, std::size_t cut, std::string_view ending) {
  const std::string_view file = without_query(location);
  return fmt::format("{}{}{}", file.substr(0, file.size() - cut), ending, query_of(location));
}

std::string_view folder_of(std::string_view location) {
  return location.substr(0, without_query(location).rfind('/') + 1);
}

std::string_view name_in_folder(std::string_view location) {
  return without_query(location).substr(folder_of(location).size());
}

std::string parent_location(std::string_view location) {
  return std::string(folder_of(location))
      .append(has_shared_signature(location) ? query_of(location) : "");
}

std::string escape_url(std::string_view text, std::string_view kept) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
  std::string escaped;
  for (const char letter : text) {
    if (kPlain.find(letter) != std::string_view::npos ||
        kept.find(letter) != std::string_view::npos) {
      escaped += letter;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(letter));
    }
  }
  return escaped;
}

std::string unescape_url(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool is_escape = text.size() >= 3 && text.front() == '%' &&
                           std::from_chars(&text[1], &text[2] + 1, byte, 16).ptr == &text[2] + 1;
    plain += is_escape ? static_cast<char>(byte) : text.front();
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return plain;
}

bool is_hidden(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "lost+found";
}

HubLocation HubLocation::parse(std::string_view location) {
  const auto refuse = [&] {
    throw Error(
        fmt::format("{}: needs the form hf://datasets/OWNER/NAME[@REVISION]/PATH", location));
  };
  if (!location.starts_with(kHubStart)) refuse();
  const std::vector<std::string> parts = split(location.substr(kHubStart.size()), '/');
  if (parts.size() < 2) refuse();
  const std::size_t at = parts[1].find('@');
  const std::string name = parts[1].substr(0, at);
  for (const std::string& word : {parts[0], name}) {
    if (word.empty() || word.starts_with('.') || escape_url(word) != word) refuse();
  }
  HubLocation found{parts[0] + "/" + name};
  if (at != std::string::npos) found.revision = unescape_url(parts[1].substr(at + 1));
  auto rest = parts.begin() + 2;
  // The Hub's own revisions may be written with their slashes, as in `@refs/convert/parquet`.
  if (found.revision == "refs" && parts.size() >= 4 && (*rest == "convert" || *rest == "pr")) {
    found.revision = fmt::format("refs/{}/{}", parts[2], parts[3]);
    rest += 2;
  }
  if (found.revision == "~parquet") found.revision = "refs/convert/parquet";
  if (std::count(rest, parts.end(), "..") > 0) refuse();
  found.path = fmt::to_string(fmt::join(rest, parts.end(), "/"));
  return found;
}

std::string HubLocation::to_string(std::string_view at) const {
  return fmt::format("{}{}{}{}/{}", kHubStart, repository, at.empty() ? "" : "@", escape_url(at),
                     path);
}

}  // namespace headrace
