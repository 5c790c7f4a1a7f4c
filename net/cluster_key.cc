#include "net/cluster_key.h"

#include <fmt/format.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <cstdlib>

#include "core/file.h"
#include "core/system/log.h"
#include "core/system/text.h"

namespace headrace::net {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kShortestKeyBytes = 16;
constexpr std::int64_t kLongestKeyBytes = 4096;

fs::path default_path() {
  const char* config = secure_getenv("XDG_CONFIG_HOME");
  const char* home = secure_getenv("HOME");
  if (config != nullptr && *config != '\0') return fs::path(config) / "headrace/cluster.key";
  if (home == nullptr)
    throw Error("HOME is not set, so there is no default cluster key; give --key-file");
  return fs::path(home) / ".config/headrace/cluster.key";
}

void create(const fs::path& path) {
  std::array<std::uint8_t, 32> secret{};
  if (RAND_bytes(secret.data(), secret.size()) != 1)
    throw Error("the system gave no random bytes for a key");
  std::error_code reported_below;
  fs::create_directories(path.parent_path(), reported_below);
  DraftFile draft(path, fs::perms::owner_read | fs::perms::owner_write);
  draft.append(fmt::format("{:02x}\n", fmt::join(secret, "")));
  // Nodes that share a home start at once, and all must end up with the first one's key.
  if (draft.publish_unless_exists()) log_info("created the cluster key " + path.string());
}

}  // namespace

ClusterKey ClusterKey::load_or_create(fs::path path) {
  if (path.empty()) path = default_path();
  if (!fs::exists(path)) create(path);
  const std::string contents = read_file(path, kLongestKeyBytes);
  std::string_view secret = contents;
  if (secret.starts_with("\ufeff")) secret.remove_prefix(3);
  secret = trim(secret);
  if (secret.size() < kShortestKeyBytes)
    throw FileError(path, "is too short for a cluster key; remove it to have one made");
  if ((fs::status(path).permissions() & fs::perms::others_read) != fs::perms::none) {
    log_warning(path.string() + ": other users can read this cluster key; use chmod 600");
  }
  ClusterKey key;
  SHA256(reinterpret_cast<const std::uint8_t*>(secret.data()), secret.size(), key.bytes.data());
  return key;
}

}  // namespace headrace::net
