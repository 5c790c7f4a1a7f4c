#include "storage/remote/s3.h"

#include <fmt/format.h>

#include <pugixml.hpp>

#include "core/file.h"
#include "core/system/environment.h"
#include "storage/location.h"

namespace headrace {
namespace {

constexpr std::int64_t kLargestPageBytes = 64 << 20;

struct BucketAndKey {
  std::string bucket;
  std::string key;
};

BucketAndKey split(const std::string& location) {
  const std::string path = location.substr(std::string_view("s3://").size());
  const std::string bucket = path.substr(0, path.find('/'));
  if (bucket.empty() || bucket.starts_with('.') || escape_url(bucket) != bucket)
    throw Error(fmt::format("{}: '{}' is not the name of a bucket", location, bucket));
  return {bucket, path.substr(std::min(path.size(), bucket.size() + 1))};
}

}  // namespace

S3Service::S3Service()
    : credentials_{environment_text("AWS_REGION",
                                    environment_text("AWS_DEFAULT_REGION", "us-east-1")),
                   environment_text("AWS_ACCESS_KEY_ID"), environment_text("AWS_SECRET_ACCESS_KEY"),
                   environment_text("AWS_SESSION_TOKEN")},
      endpoint_(environment_text("AWS_ENDPOINT_URL_S3", environment_text("AWS_ENDPOINT_URL"))) {}

std::string S3Service::bucket_url(std::string_view bucket) const {
  if (!endpoint_.empty()) {
    if (!endpoint_.starts_with("http://") && !endpoint_.starts_with("https://"))
      throw Error(
          fmt::format("the S3 endpoint '{}' must start with http:// or https://", endpoint_));
    return join_location(endpoint_, bucket);
  }
  // Amazon's certificate covers no bucket with a dot in its name.
  if (bucket.find('.') != std::string_view::npos)
    return fmt::format("https://s3.{}.amazonaws.com/{}", credentials_.region, bucket);
  return fmt::format("https://{}.s3.{}.amazonaws.com", bucket, credentials_.region);
}

HttpRequest S3Service::request_for(const std::string& location) const {
  const auto [bucket, key] = split(location);
  if (key.empty() || key.ends_with('/')) throw FileError(location, "is a folder, not a file");
  return {location, bucket_url(bucket) + "/" + escape_url(key, "/"), &credentials_};
}

std::vector<FolderEntry> S3Service::list(const std::string& folder, HttpClient& client) const {
  const auto [bucket, prefix] = split(join_location(folder, ""));
  std::vector<FolderEntry> entries;
  const auto add = [&, start = prefix.size()](std::string_view key, bool is_folder) {
    if (key.size() <= start) return;  // Consoles make such an object to stand for the folder.
    if (is_folder && key.ends_with('/')) key.remove_suffix(1);
    entries.push_back({std::string(key.substr(start)), is_folder});
  };
  for (std::string token;;) {
    // The signature needs the parameters in this order.
    const std::string url = fmt::format(
        "{}/?{}delimiter=%2F&list-type=2&prefix={}", bucket_url(bucket),
        token.empty() ? "" : "continuation-token=" + escape_url(token) + "&", escape_url(prefix));
    const std::string xml =
        client.get({folder, url, &credentials_, 0, std::nullopt, kLargestPageBytes}).body;
    pugi::xml_document document;
    const pugi::xml_parse_result parsed = document.load_buffer(xml.data(), xml.size());
    if (parsed.status == pugi::status_out_of_memory) throw MachineError(folder + ": out of memory");
    const pugi::xml_node page = document.child("ListBucketResult");
    for (const pugi::xml_node object : page.children("Contents"))
      add(object.child_value("Key"), false);
    for (const pugi::xml_node common : page.children("CommonPrefixes"))
      add(common.child_value("Prefix"), true);
    const std::string next = page.child_value("NextContinuationToken");
    const bool has_more = page.child("IsTruncated").text().as_bool();
    if (!parsed || !page || (has_more && (next.empty() || next == token)))
      throw Error(folder + ": the server's answer is not an S3 listing");
    if (!has_more) return entries;
    token = next;
  }
}

S3Refusal read_s3_refusal(long status, std::string_view body, const AwsCredentials& credentials) {
  pugi::xml_document document;
  document.load_buffer(body.data(), body.size());
  std::string words;
  const pugi::xml_node error = document.child("Error");
  const std::string_view code = error.child_value("Code");
  if (!error.empty()) words = fmt::format(" ({}: {})", code, error.child_value("Message"));
  if (status == 301) words += "; set AWS_REGION to the bucket's region";
  if (status == 403 && credentials.key_id.empty())
    words += "; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
  return {code == "NoSuchBucket", words};
}

}  // namespace headrace
