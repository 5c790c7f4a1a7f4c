#include "formats/records/shard_index.h"

#include "core/binary/capnp_message.h"
#include "core/hash.h"
#include "formats/records/shard_index.capnp.h"

namespace headrace {
namespace {

constexpr Envelope kIndexEnvelope{"\x89HRINDEX", "index", 1};

}  // namespace

std::string ShardIndex::serialize() const {
  return write_message<stored::ShardIndex>(kIndexEnvelope, [&](stored::ShardIndex::Builder out) {
    out.setVersion(as_data(version));
    auto list = out.initMembers(members.size());
    for (unsigned index = 0; index < members.size(); ++index) {
      list[index].setOffset(members[index].offset);
      list[index].setSize(members[index].size);
      if (!members[index].name.empty()) list[index].setName(as_data(members[index].name));
    }
  });
}

std::optional<ShardIndex> ShardIndex::parse(std::string_view file) {
  return read_cached_message<
      stored::ShardIndex>(kIndexEnvelope, file, [](stored::ShardIndex::Reader in) {
    ShardIndex index{to_string(in.getVersion())};
    for (const stored::ShardMember::Reader member : in.getMembers())
      index.members.push_back({member.getOffset(), member.getSize(), to_string(member.getName())});
    return index;
  });
}

std::string fingerprint_of(const std::vector<ShardIndex::Member>& members) {
  Hasher hasher;
  for (const ShardIndex::Member& member : members)
    hasher.add_text(member.name).add_number(member.size);
  return hasher.hex();
}

}  // namespace headrace
