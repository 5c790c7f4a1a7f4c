#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "storage/remote/http.h"

namespace headrace {

struct FolderEntry {
  std::string name{};
  bool is_folder = false;

  auto operator<=>(const FolderEntry&) const = default;
};

// The S3 service that the standard AWS variables name.
class S3Service {
 public:
  S3Service();

  // It points to this object's credentials.
  HttpRequest request_for(const std::string& location) const;
  // What lies directly under `folder`, from all pages.
  std::vector<FolderEntry> list(const std::string& folder, HttpClient& client) const;

 private:
  std::string bucket_url(std::string_view bucket) const;

  AwsCredentials credentials_;
  std::string endpoint_;  // Empty for Amazon's.
};

struct S3Refusal {
  bool lacks_bucket = false;
  std::string words{};  // To follow the status in a message.
};

// From the XML of an error.
S3Refusal read_s3_refusal(long status, std::string_view body, const AwsCredentials& credentials);

}  // namespace headrace
