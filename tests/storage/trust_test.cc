#include "storage/remote/trust.h"

#include <cstdlib>

#include "tests/support/support.h"

namespace headrace::test {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): each test is a process, and this one has no other thread.
TEST(Trust, FindsTheFileOfEachDistribution) {
  for (const char* name : {"AWS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
                           "SSL_CERT_DIR", "CONDA_PREFIX"})
    unsetenv(name);
  for (const char* place : {"etc/ssl/certs/ca-certificates.crt", "etc/pki/tls/certs/ca-bundle.crt",
                            "etc/ssl/ca-bundle.pem"}) {
    const TemporaryFolder root;
    EXPECT_EQ(find_trust(root.path()).file, "");
    root.write(place, "");
    EXPECT_EQ(find_trust(root.path()).file, root.path() / place);
  }
  const TemporaryFolder root;
  root.write("conda/ssl/cacert.pem", "");
  setenv("CONDA_PREFIX", (root.path() / "conda").c_str(), 1);
  EXPECT_EQ(find_trust(root.path()).file, root.path() / "conda/ssl/cacert.pem");
  unsetenv("CONDA_PREFIX");
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace headrace::test
