#pragma once

#include <array>
#include <cstdint>
#include <filesystem>

namespace headrace::net {

// The secret that all members of a cluster share: the SHA-256 of the key file, less blanks at its
// ends.
struct ClusterKey {
  std::array<std::uint8_t, 32> bytes{};

  // Creates the file with mode 0600 if it is missing. An empty path means headrace/cluster.key in
  // the user's config folder. Throws Error, also for a key that was not generated at random.
  static ClusterKey load_or_create(std::filesystem::path path);
  // The file that an empty path stands for.
  static std::filesystem::path default_path();
};

}  // namespace headrace::net
