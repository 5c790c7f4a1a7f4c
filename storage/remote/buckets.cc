#include "storage/remote/buckets.h"

#include <fmt/format.h>

#include "core/file.h"
#include "core/system/environment.h"
#include "storage/location.h"
#include "storage/remote/aws_signature.h"

namespace headrace {
namespace {

struct BucketAndKey {
  std::string bucket;
  std::string key;
};

BucketAndKey bucket_and_key(const std::string& location) {
  const std::string path = location.substr(location.find("://") + 3);
  const std::string bucket = path.substr(0, path.find('/'));
  if (bucket.empty() || bucket.starts_with('.') || escape_url(bucket) != bucket)
    throw Error(fmt::format("{}: '{}' is not the name of a bucket", location, bucket));
  return {bucket, path.substr(std::min(path.size(), bucket.size() + 1))};
}

// A region becomes a part of a host's name.
bool is_region(const std::string& name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
}

Diagnosis diagnosis_of(const StoreError& error) {
  return {.words = error.words(),
          .is_passing = error.code == "RequestTimeout",
          .job_fault = error.code == "NoSuchBucket" ? "the bucket does not exist" : ""};
}

}  // namespace

HttpRequest BucketService::request_for(const std::string& location) {
  const auto [bucket, key] = bucket_and_key(location);
  if (key.empty() || key.ends_with('/')) throw FileError(location, "is a folder, not a file");
  return {location, bucket_url(bucket) + "/" + escape_url(key, "/"), this};
}

std::vector<FolderEntry> BucketService::list(const std::string& folder,
                                             const std::vector<std::string>& cuts,
                                             HttpClient& client) {
  const auto [bucket, prefix] = bucket_and_key(join_location(folder, ""));
  return list_bucket({folder, bucket_url(bucket), this}, prefix, cuts, client);
}

std::string S3Service::bucket_url(const std::string& bucket) {
  const std::scoped_lock lock(mutex_);
  if (usual_region_.empty()) {
    const auto setting = [](const char* variable, const char* second, const char* in_profile) {
      const std::string value = environment_text(variable, environment_text(second));
      return value.empty() ? aws_profile_setting(in_profile) : value;
    };
    endpoint_ = setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "endpoint_url");
    if (!endpoint_.empty() && !is_web(endpoint_))
      throw Error(
          fmt::format("the S3 endpoint '{}' must start with http:// or https://", endpoint_));
    usual_region_ = setting("AWS_REGION", "AWS_DEFAULT_REGION", "region");
    if (usual_region_.empty()) usual_region_ = "us-east-1";
  }
  return url_in(usual_region_, bucket);
}

std::string S3Service::url_in(const std::string& region, const std::string& bucket) const {
  if (!endpoint_.empty()) return join_location(endpoint_, bucket);
  const std::string host =
      fmt::format("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
  // Amazon's certificate covers no bucket with a dot in its name.
  if (bucket.find('.') != std::string::npos) return fmt::format("https://{}/{}", host, bucket);
  return fmt::format("https://{}.{}", bucket, host);
}

bool S3Service::sign(const HttpRequest& request, Attempt& attempt) {
  attempt.credentials = credentials_.current();
  if (!attempt.credentials) return false;
  {
    const std::string bucket = bucket_and_key(request.location).bucket;
    const std::scoped_lock lock(mutex_);
    attempt.region = usual_region_;
    if (const auto found = regions_.find(bucket); found != regions_.end()) {
      attempt.region = found->second;
      attempt.url.replace(0, url_in(usual_region_, bucket).size(), url_in(attempt.region, bucket));
    }
  }
  if (!attempt.credentials->key_id.empty())
    add_aws_signature(request.upload ? "PUT" : "GET", request.upload.value_or(""), attempt);
  return true;
}

Diagnosis S3Service::diagnose(const HttpRequest& request, const Attempt& attempt,
                              const Refusal& refusal) {
  const StoreError error = StoreError::parse(refusal.body);
  Diagnosis diagnosis = diagnosis_of(error);
  std::string region = refusal.header("x-amz-bucket-region");
  if (region.empty()) region = error.region;
  if (refusal.status <= 400 && is_region(region) && region != attempt.region) {
    const std::scoped_lock lock(mutex_);
    regions_[bucket_and_key(request.location).bucket] = region;
    return {.words = diagnosis.words + "; the bucket is in " + region, .is_mended = true};
  }
  if (refusal.status == 301) diagnosis.words += "; set AWS_REGION to the bucket's region";
  const bool was_signed = !attempt.credentials->key_id.empty();
  const bool is_denied = refusal.status == 401 || refusal.status == 403;
  // Whoever writes new keys into the profile may be a little late.
  const bool has_expired = error.code == "ExpiredToken" || error.code == "TokenRefreshRequired";
  diagnosis.is_passing |= has_expired;
  // AccessDenied for a signed request is the bucket's policy, which new keys would not change.
  const bool wants_others = has_expired || error.code == "InvalidToken" ||
                            (is_denied && !(was_signed && error.code == "AccessDenied"));
  diagnosis.is_mended = wants_others && credentials_.renew(attempt.credentials);
  if (is_denied && !was_signed) {
    diagnosis.words +=
        "; no credentials were found: set AWS_PROFILE or AWS_ACCESS_KEY_ID, or for an instance's "
        "role install botocore";
  }
  return diagnosis;
}

std::string GoogleService::bucket_url(const std::string& bucket) {
  const std::string host =
      environment_text("STORAGE_EMULATOR_HOST", "https://storage.googleapis.com");
  return join_location(is_web(host) ? host : "http://" + host, bucket);
}

bool GoogleService::sign(const HttpRequest& /*request*/, Attempt& attempt) {
  attempt.credentials = credentials_.current();
  if (!attempt.credentials) return false;
  if (!attempt.credentials->token.empty())
    attempt.headers.push_back("Authorization: Bearer " + attempt.credentials->token);
  // Otherwise Google unpacks an object that was stored with that coding, and ignores the range.
  attempt.headers.emplace_back("Accept-Encoding: gzip");
  return true;
}

Diagnosis GoogleService::diagnose(const HttpRequest& /*request*/, const Attempt& attempt,
                                  const Refusal& refusal) {
  Diagnosis diagnosis = diagnosis_of(StoreError::parse(refusal.body));
  const bool is_anonymous = attempt.credentials->token.empty();
  const bool wants_others = refusal.status == 401 || (refusal.status == 403 && is_anonymous);
  diagnosis.is_mended = wants_others && credentials_.renew(attempt.credentials);
  if (wants_others && is_anonymous) {
    diagnosis.words +=
        "; no credentials were found: install google-auth or gcloud and log in, or set "
        "CLOUDSDK_AUTH_ACCESS_TOKEN";
  }
  return diagnosis;
}

}  // namespace headrace
