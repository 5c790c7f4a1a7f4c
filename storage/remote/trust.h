#pragma once

#include <filesystem>
#include <string>

namespace headrace {

// The authorities whose certificates count. Either part may be empty.
struct Trust {
  std::string file{};
  std::string folder{};
};

// What the environment's variables name, or else the system's file. One build runs on many
// distributions, and each keeps that file elsewhere. `root` is the folder that holds etc/.
Trust find_trust(const std::filesystem::path& root = "/");

inline constexpr const char* kNoCertificates =
    "this machine has no certificates; install ca-certificates, or set SSL_CERT_FILE";

}  // namespace headrace
