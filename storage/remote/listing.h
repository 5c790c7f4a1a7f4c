#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "storage/remote/http.h"

namespace headrace {

struct FolderEntry {
  std::string name{};
  bool is_folder = false;
  // Where a listing tells them. As in StoredObject.
  std::int64_t size_bytes = -1;
  std::string version{};

  auto operator<=>(const FolderEntry&) const = default;
};

inline constexpr std::int64_t kLargestListingPageBytes = 64 << 20;

// What lies directly under `prefix` in a bucket, by S3's protocol, which Google's follows.
// `bucket` is a request for the bucket itself.
//
// A listing's pages can only be asked for one after another. So it is cut into parts at the sorted
// names in `cuts`, which need not exist, and all parts are asked for at once.
std::vector<FolderEntry> list_bucket(const HttpRequest& bucket, const std::string& prefix,
                                     const std::vector<std::string>& cuts, HttpClient& client);

// The same for a folder in a container of Azure's, whose URL has a shared access signature.
std::vector<FolderEntry> list_container(const std::string& folder, HttpClient& client);

// The fields of an error in XML, as all three of these services give it.
struct StoreError {
  static StoreError parse(std::string_view body);
  // To follow the status in a message.
  std::string words() const { return code.empty() ? "" : " (" + code + ": " + message + ")"; }

  std::string code{};
  std::string message{};
  std::string region{};
};

}  // namespace headrace
