#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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
  // Returns nothing if the bytes are damaged or come from a later release. That is no error, since
  // the index can be built again.
  static std::optional<ShardIndex> parse(std::string_view file);
};

// A hash of their names and sizes. Checkpoints hold it.
std::string fingerprint_of(const std::vector<ShardIndex::Member>& members);

}  // namespace headrace
