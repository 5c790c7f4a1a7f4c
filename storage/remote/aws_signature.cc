#include "storage/remote/aws_signature.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <span>

#include "core/error.h"
#include "storage/location.h"

namespace headrace {
namespace {

using Sha256 = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

std::span<const unsigned char> octets_of(std::string_view text) {
  return {reinterpret_cast<const unsigned char*>(text.data()), text.size()};
}

std::string hex_of(const Sha256& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

std::string sha256_hex(std::string_view text) {
  Sha256 digest{};
  if (SHA256(octets_of(text).data(), text.size(), digest.data()) == nullptr)
    throw MachineError("OpenSSL cannot compute SHA-256");
  return hex_of(digest);
}

Sha256 hmac_of(std::span<const unsigned char> key, std::string_view text) {
  Sha256 digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), octets_of(text).data(),
           text.size(), digest.data(), nullptr) == nullptr)
    throw MachineError("OpenSSL cannot compute an HMAC");
  return digest;
}

}  // namespace

void add_aws_signature(std::string_view method, std::string_view body, Attempt& attempt) {
  const Credentials& keys = *attempt.credentials;
  const std::string time = fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(std::time(nullptr)));
  const std::string day = time.substr(0, 8);
  const std::string origin = origin_of(attempt.url);
  const std::string body_hash = sha256_hex(body);
  // In the order of their names. The host is sent from here, so that it is the one that is signed.
  std::vector<std::string> headers = {"host:" + origin.substr(origin.rfind('/') + 1),
                                      "x-amz-content-sha256:" + body_hash, "x-amz-date:" + time};
  std::string names = "host;x-amz-content-sha256;x-amz-date";
  if (!keys.token.empty()) {
    headers.push_back("x-amz-security-token:" + keys.token);
    names += ";x-amz-security-token";
  }
  const std::string_view file = without_query(attempt.url);
  const std::string_view query = query_of(attempt.url);
  const std::string request = fmt::format(
      "{}\n{}\n{}\n{}\n\n{}\n{}", method, file.substr(file.find('/', file.find("://") + 3)),
      query.empty() ? query : query.substr(1), fmt::join(headers, "\n"), names, body_hash);
  const std::string scope = fmt::format("{}/{}/s3/aws4_request", day, attempt.region);
  const std::string text =
      fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope, sha256_hex(request));
  Sha256 chain = hmac_of(octets_of("AWS4" + keys.secret), day);
  for (const std::string_view part :
       std::array<std::string_view, 4>{attempt.region, "s3", "aws4_request", text})
    chain = hmac_of(chain, part);
  std::ranges::move(headers, std::back_inserter(attempt.headers));
  attempt.headers.push_back(fmt::format(
      "Authorization: AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
      keys.key_id, scope, names, hex_of(chain)));
}

}  // namespace headrace
