#include "storage/remote/hub.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/file.h"
#include "core/system/environment.h"
#include "core/system/json.h"
#include "core/system/text.h"

namespace headrace {
namespace {

// Where `hf auth login` leaves it, unless the variable has one.
Credentials find_hub_token(bool /*was_refused*/, const std::atomic<bool>& /*stop*/) {
  std::string token = environment_text("HF_TOKEN", environment_text("HUGGING_FACE_HUB_TOKEN"));
  const std::string home =
      environment_text("HF_HOME", environment_text("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  const std::string path = with_home_folder(environment_text("HF_TOKEN_PATH", home + "/token"));
  try {
    if (token.empty()) token = text_of_file(read_file(path, 1 << 16), path);
  } catch (const UnreadableFile&) {
    return {};
  }
  return {.token = std::string(trim(token))};
}

bool is_commit(const std::string& revision) {
  return revision.size() == 40 &&
         revision.find_first_not_of("0123456789abcdef") == std::string::npos;
}

// From a header such as `<https://host/page?cursor=2>; rel="next"`. Empty if it has none.
std::string next_page(const std::string& link) {
  const std::size_t relation = link.find("rel=\"next\"");
  const std::size_t start = link.rfind('<', relation);
  if (relation == std::string::npos || start == std::string::npos) return "";
  return link.substr(start + 1, link.find('>', start) - start - 1);
}

}  // namespace

HubService::HubService()
    : endpoint_(environment_text("HF_ENDPOINT", "https://huggingface.co")),
      credentials_(find_hub_token) {
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
}

HttpResponse HubService::ask_api(const std::string& location, std::string url, HttpClient& client) {
  return client.get({.location = location,
                     .url = std::move(url),
                     .service = this,
                     .limit_bytes = kLargestListingPageBytes,
                     .is_listing = true});
}

std::string HubService::commit_of(const HubLocation& place, HttpClient& client) {
  if (!is_web(endpoint_)) throw Error("HF_ENDPOINT must start with http:// or https://");
  if (is_commit(place.revision)) return place.revision;
  const std::string revision = place.revision.empty() ? "main" : place.revision;
  const std::scoped_lock lock(mutex_);
  std::string& commit = commits_[{place.repository, revision}];
  if (!commit.empty()) return commit;
  const std::string location = place.to_string(place.revision);
  const std::string url = fmt::format("{}/api/datasets/{}/revision/{}", endpoint_, place.repository,
                                      escape_url(revision));
  const Json answer = Json::parse(ask_api(location, url, client).body).value_or(Json());
  const std::string found = answer["sha"].text().value_or("");
  if (!is_commit(found)) throw Error(location + ": the Hub's answer names no commit");
  return commit = found;
}

std::string HubService::pinned(const std::string& location, HttpClient& client) {
  const HubLocation place = HubLocation::parse(location);
  return place.to_string(commit_of(place, client));
}

std::string HubService::identity_of(const std::string& location) const {
  const HubLocation place = HubLocation::parse(location);
  return fmt::format("{}/datasets/{}/{}", without_signature(endpoint_), place.repository,
                     place.path);
}

HttpRequest HubService::request_for(const std::string& location, HttpClient& client) {
  const HubLocation place = HubLocation::parse(location);
  return {location,
          fmt::format("{}/datasets/{}/resolve/{}/{}", endpoint_, place.repository,
                      commit_of(place, client), escape_url(place.path, "/")),
          this};
}

const std::vector<FolderEntry>& HubService::list(const std::string& folder, HttpClient& client) {
  HubLocation place = HubLocation::parse(folder);
  while (place.path.ends_with('/')) place.path.pop_back();
  const std::string first_url = fmt::format(
      "{}/api/datasets/{}/tree/{}{}{}", endpoint_, place.repository, commit_of(place, client),
      place.path.empty() ? "" : "/", escape_url(place.path, "/"));
  const std::scoped_lock lock(mutex_);
  if (const auto found = folders_.find(first_url); found != folders_.end()) return found->second;
  std::vector<FolderEntry> entries;
  for (std::string url = first_url; !url.empty();) {
    const HttpResponse response = ask_api(folder, url, client);
    const Json page = Json::parse(response.body).value_or(Json());
    const std::string next = next_page(response.link);
    if (!page.is_list() || next == url) throw Error(folder + ": the Hub's answer is no listing");
    for (const Json& item : page.items()) {
      const long double size = item["size"].number().value_or(-1);
      entries.push_back({std::string(name_in_folder(item["path"].text().value_or(""))),
                         item["type"].text() == "directory",
                         size >= 0 && size < 0x1p62L ? static_cast<std::int64_t>(size) : -1,
                         item["oid"].text().value_or("")});
    }
    url = next;
  }
  std::ranges::sort(entries);
  return folders_[first_url] = std::move(entries);
}

const FolderEntry& HubService::entry_of(const std::string& location, HttpClient& client) {
  HubLocation place = HubLocation::parse(location);
  const std::string name(name_in_folder(place.path));
  place.path.resize(place.path.size() - name.size());
  const std::vector<FolderEntry>& entries = list(place.to_string(place.revision), client);
  const auto found = std::ranges::lower_bound(entries, name, {}, &FolderEntry::name);
  const bool is_listed = found != entries.end() && found->name == name;
  if (name.empty() || (is_listed && found->is_folder))
    throw FileError(location, "is a folder, not a file");
  if (!is_listed) throw UnreadableFile(location, "not found in the dataset");
  if (found->size_bytes < 0) throw Error(location + ": the Hub's listing gives it no size");
  return *found;
}

bool HubService::sign(const HttpRequest& /*request*/, Attempt& attempt) {
  // Files are served from other origins, which must not see the token.
  if (origin_of(attempt.url) != origin_of(endpoint_)) return true;
  attempt.credentials = credentials_.current();
  if (attempt.credentials && !attempt.credentials->token.empty())
    attempt.headers.push_back("Authorization: Bearer " + attempt.credentials->token);
  return attempt.credentials != nullptr;
}

Diagnosis HubService::diagnose(const HttpRequest& /*request*/, const Attempt& attempt,
                               const Refusal& refusal) {
  if (!attempt.credentials) return {};
  const std::string code = refusal.header("X-Error-Code");
  Diagnosis diagnosis{
      .words = code.empty() ? "" : " (" + code + ")",
      .is_mended = refusal.status == 401 && credentials_.renew(attempt.credentials)};
  if (code == "RepoNotFound") diagnosis.job_fault = "the dataset does not exist, or is private";
  if (code == "RevisionNotFound") diagnosis.job_fault = "the dataset has no such revision";
  if (refusal.status == 401 || refusal.status == 403) {
    diagnosis.words += attempt.credentials->token.empty()
                           ? "; for a gated or private dataset, set HF_TOKEN"
                           : "; the token is not valid, or its account has no access";
  }
  return diagnosis;
}

}  // namespace headrace
