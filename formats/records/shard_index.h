#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the cache folder holds. All of it can be made again, so `parse` gives nothing, rather than
// an error, for bytes that are damaged or from a later release.
namespace headrace {

// Where the members of a tar file, or the records of a TFRecord file, lie.
struct ShardIndex {
  struct Member {
    std::int64_t offset = 0;
    std::int64_t size = 0;
    std::string name{};

    bool operator==(const Member&) const = default;
  };

  std::string version{};  // Of the shard that was indexed.
  std::vector<Member> members{};

  std::string serialize() const;
  static std::optional<ShardIndex> parse(std::string_view file);
};

// The marks of one JPEG file, packed as operators/jpeg/crop_index.h says.
struct StoredCropIndex {
  std::string file_hash{};
  std::string marks{};

  std::string serialize() const;
  static std::optional<StoredCropIndex> parse(std::string_view file);
};

// A range of an object on a server.
struct CachedBytes {
  static constexpr std::int64_t kLargestBytes = 500 << 20;  // Cap'n Proto's lists end at 512 MiB.

  std::string version{};
  std::string bytes{};

  std::string serialize() const;
  static std::optional<CachedBytes> parse(std::string_view file);
};

}  // namespace headrace
