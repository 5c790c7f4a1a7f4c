#include "net/cluster_key.h"

#include <fmt/format.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <cstdlib>

#include <set>
#include "core/file.h"
#include "core/system/log.h"
#include "core/system/text.h"

namespace headrace::net {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kKeyDigits = 64;
constexpr std::int64_t kLongestKeyBytes = 4096;

// Whoever records one handshake can try keys against it at leisure, so a key must be random. No
// test can show that. But nobody types 64 hexadecimal digits from memory, unless they repeat a
// pattern. Random ones have about 56 different pairs of neighbours; fewer than 32 is no accident.
bool looks_generated(std::string_view secret) {
  if (secret.size() < kKeyDigits ||
      secret.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos)
    return false;
  std::set<std::string_view> pairs;
  for (std::size_t place = 0; place + 1 < secret.size(); ++place)
    pairs.insert(secret.substr(place, 2));
  return pairs.size() >= kKeyDigits / 2;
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

fs::path ClusterKey::default_path() {
  const char* config = secure_getenv("XDG_CONFIG_HOME");
  const char* home = secure_getenv("HOME");
  if (config != nullptr && *config != '\0') return fs::path(config) / "headrace/cluster.key";
  if (home == nullptr)
    throw Error("HOME is not set, so there is no default cluster key; give --key-file");
  return fs::path(home) / ".config/headrace/cluster.key";
}

ClusterKey ClusterKey::load_or_create(fs::path path) {
  if (path.empty()) path = default_path();
  if (!fs::exists(path)) create(path);
  const std::string contents = read_file(path, kLongestKeyBytes);
  std::string_view secret = contents;
  if (secret.starts_with("\ufeff")) secret.remove_prefix(3);
  secret = trim(secret);
  if (!looks_generated(secret)) {
    throw FileError(path,
                    "could be guessed: a cluster key is 64 random hexadecimal digits; remove the "
                    "file to have one made, and copy that to every machine");
  }
  if ((fs::status(path).permissions() & fs::perms::others_read) != fs::perms::none) {
    log_warning(path.string() + ": other users can read this cluster key; use chmod 600");
  }
  ClusterKey key;
  SHA256(reinterpret_cast<const std::uint8_t*>(secret.data()), secret.size(), key.bytes.data());
  return key;
}

}  // namespace headrace::net
