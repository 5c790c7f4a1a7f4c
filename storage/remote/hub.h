#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "storage/location.h"
#include "storage/remote/listing.h"

namespace headrace {

// Datasets on the Hugging Face Hub. A revision is turned into a commit the first time that it is
// named, and stays so. Thread-safe.
class HubService final : public Service {
 public:
  HubService();

  // The location with the commit in place of its revision.
  std::string pinned(const std::string& location, HttpClient& client);
  // The same for every commit and token, so that the cache serves a file that has not changed.
  std::string identity_of(const std::string& location) const;

  HttpRequest request_for(const std::string& location, HttpClient& client);
  // Sorted by name. A file's version is the hash of its contents. A commit never changes, so each
  // folder is asked for once.
  const std::vector<FolderEntry>& list(const std::string& folder, HttpClient& client);
  // Throws UnreadableFile if its folder has no such file.
  const FolderEntry& entry_of(const std::string& location, HttpClient& client);

  bool sign(const HttpRequest& request, Attempt& attempt) override;
  Diagnosis diagnose(const HttpRequest& request, const Attempt& attempt,
                     const Refusal& refusal) override;
  bool serves_by_redirect() const override { return true; }

 private:
  std::string commit_of(const HubLocation& place, HttpClient& client);
  HttpResponse ask_api(const std::string& location, std::string url, HttpClient& client);

  std::string endpoint_;
  RenewedCredentials credentials_;
  // It is held during a request, so that the many threads that want one answer ask only once.
  std::recursive_mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::string> commits_;  // By repository, revision.
  std::map<std::string, std::vector<FolderEntry>> folders_;             // By URL.
};

}  // namespace headrace
