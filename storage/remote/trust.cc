#include "storage/remote/trust.h"

#include <unistd.h>

#include <vector>

#include "core/system/environment.h"

namespace headrace {

Trust find_trust(const std::filesystem::path& root) {
  for (const char* name :
       {"AWS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    if (std::string file = environment_text(name); !file.empty()) return {.file = std::move(file)};
  }
  std::vector<std::filesystem::path> files = {
      root / "etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch
      root / "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // RHEL, Rocky, Fedora, Amazon
      root / "etc/pki/tls/certs/ca-bundle.crt",
      root / "etc/ssl/ca-bundle.pem",  // SUSE
      root / "etc/ssl/cert.pem"};
  if (const std::filesystem::path conda = environment_text("CONDA_PREFIX"); !conda.empty())
    files.push_back(conda / "ssl/cacert.pem");
  Trust trust{.folder = environment_text("SSL_CERT_DIR")};
  for (const std::filesystem::path& file : files) {
    if (trust.file.empty() && access(file.c_str(), R_OK) == 0) trust.file = file;
  }
  return trust;
}

}  // namespace headrace
