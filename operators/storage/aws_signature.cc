#include "operators/storage/aws_signature.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <array>

#include "core/error.h"
#include "core/text.h"

namespace headrace {
namespace {

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

constexpr std::string_view kEmptySha256 =
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

Digest sha256(std::string_view text) {
  Digest digest{};
  if (SHA256(bytes_of(text), text.size(), digest.data()) == nullptr)
    throw Error("OpenSSL has no SHA-256");
  return digest;
}

template <typename Key>
Digest hmac(const Key& key, std::string_view text) {
  Digest digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(text), text.size(),
           digest.data(), nullptr) == nullptr) {
    throw Error("OpenSSL has no HMAC with SHA-256");
  }
  return digest;
}

std::string hex(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

Digest signing_key(const AwsCredentials& credentials, const std::string& day) {
  thread_local struct {
    std::string secret, day, region;
    Digest key{};
  } last;
  if (last.secret != credentials.secret || last.day != day || last.region != credentials.region) {
    const Digest regional = hmac(hmac("AWS4" + credentials.secret, day), credentials.region);
    last = {credentials.secret, day, credentials.region,
            hmac(hmac(regional, "s3"), "aws4_request")};
  }
  return last.key;
}

}  // namespace

std::vector<std::string> sign_s3_get(const AwsCredentials& credentials, std::string_view url,
                                     std::time_t now) {
  url.remove_prefix(url.find("://") + 3);
  const std::string_view authority = url.substr(0, url.find('/'));
  const std::string_view target = url.substr(authority.size());
  const std::string_view path = target.substr(0, target.find('?'));
  const std::string_view query = target.substr(std::min(path.size() + 1, target.size()));
  const std::string time = fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(now));
  const std::string day = time.substr(0, time.find('T'));

  // Sorted by name. They are sent as they are signed, so libcurl's own Host cannot differ.
  std::vector<std::string> headers = {
      fmt::format("host:{}", authority.substr(authority.rfind('@') + 1)),
      fmt::format("x-amz-content-sha256:{}", kEmptySha256), "x-amz-date:" + time};
  std::string names = "host;x-amz-content-sha256;x-amz-date";
  if (const std::string_view token = trim(credentials.session_token); !token.empty()) {
    headers.push_back(fmt::format("x-amz-security-token:{}", token));
    names += ";x-amz-security-token";
  }

  const Digest request = sha256(fmt::format("GET\n{}\n{}\n{}\n\n{}\n{}", path, query,
                                            fmt::join(headers, "\n"), names, kEmptySha256));
  const std::string scope = fmt::format("{}/{}/s3/aws4_request", day, credentials.region);
  const Digest signature =
      hmac(signing_key(credentials, day),
           fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope, hex(request)));
  headers.push_back(fmt::format(
      "Authorization: AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
      credentials.key_id, scope, names, hex(signature)));
  return headers;
}

}  // namespace headrace
