#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "storage/remote/listing.h"

namespace headrace {

// A store of objects in buckets. Thread-safe.
class BucketService : public Service {
 public:
  HttpRequest request_for(const std::string& location);
  // See `list_bucket`.
  std::vector<FolderEntry> list(const std::string& folder, const std::vector<std::string>& cuts,
                                HttpClient& client);

 private:
  virtual std::string bucket_url(const std::string& bucket) = 0;
};

// The S3 service that AWS's variables and profile name.
class S3Service final : public BucketService {
 public:
  bool sign(const HttpRequest& request, Attempt& attempt) override;
  Diagnosis diagnose(const HttpRequest& request, const Attempt& attempt,
                     const Refusal& refusal) override;

 private:
  // It has the usual region, so that the names in the cache do not depend on what has been learnt.
  std::string bucket_url(const std::string& bucket) override;
  std::string url_in(const std::string& region, const std::string& bucket) const;

  RenewedCredentials credentials_{find_aws_credentials};
  std::mutex mutex_;
  // These two are set by the first request, so that a job without S3 never reads AWS's files.
  std::string usual_region_;
  std::string endpoint_;                        // Empty for Amazon's.
  std::map<std::string, std::string> regions_;  // Of the buckets that lie elsewhere.
};

// Google Cloud Storage, by its XML API.
class GoogleService final : public BucketService {
 public:
  bool sign(const HttpRequest& request, Attempt& attempt) override;
  Diagnosis diagnose(const HttpRequest& request, const Attempt& attempt,
                     const Refusal& refusal) override;

 private:
  std::string bucket_url(const std::string& bucket) override;

  RenewedCredentials credentials_{find_google_credentials};
};

}  // namespace headrace
