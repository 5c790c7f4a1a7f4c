#include "operators/storage/aws_signature.h"

#include <thread>

#include "tests/support.h"

namespace headrace::test {
namespace {

// The example "Get Bucket (List Objects)" of Amazon's S3 API reference.
constexpr std::time_t kExampleTime = 1'369'353'600;
constexpr std::string_view kExampleUrl =
    "https://examplebucket.s3.amazonaws.com/?max-keys=2&prefix=J";

AwsCredentials example_credentials() {
  return {"us-east-1", "EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
}

TEST(AwsSignature, EqualsAmazonsExample) {
  EXPECT_EQ(
      sign_s3_get(example_credentials(), kExampleUrl, kExampleTime).back(),
      "Authorization: AWS4-HMAC-SHA256 Credential=EXAMPLE/20130524/us-east-1/s3/aws4_request, "
      "SignedHeaders=host;x-amz-content-sha256;x-amz-date, "
      "Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

TEST(AwsSignature, AThreadsKeyFollowsTheDayTheSecretAndTheRegion) {
  AwsCredentials credentials = example_credentials();
  std::time_t now = kExampleTime - 1;
  const auto expect_as_on_a_new_thread = [&] {
    std::vector<std::string> fresh;
    std::thread([&] { fresh = sign_s3_get(credentials, kExampleUrl, now); }).join();
    EXPECT_EQ(sign_s3_get(credentials, kExampleUrl, now), fresh);
  };
  expect_as_on_a_new_thread();
  ++now;
  expect_as_on_a_new_thread();
  credentials.secret = "other";
  expect_as_on_a_new_thread();
  credentials.region = "eu-west-3";
  expect_as_on_a_new_thread();
}

}  // namespace
}  // namespace headrace::test
