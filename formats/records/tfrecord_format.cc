// A record is a uint64 length, its checksum, the data, and the data's checksum.

#include <fmt/format.h>

#include <isa-l/crc.h>
#include <utility>

#include <bit>
#include <cstring>

#include "core/file.h"
#include "core/limits.h"
#include "formats/records/buffered_source.h"
#include "formats/records/dali_index.h"
#include "formats/records/shard_format.h"

namespace headrace {
namespace {

constexpr std::int64_t kHeaderBytes = 12;
constexpr std::int64_t kChecksumBytes = 4;

bool ends_in_its_checksum(std::string_view bytes) {
  const std::size_t size = bytes.size() - kChecksumBytes;
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  const std::uint32_t crc = ~crc32_iscsi(data, static_cast<int>(size), UINT32_MAX);
  std::uint32_t stored = 0;
  std::memcpy(&stored, bytes.data() + size, sizeof(stored));
  return stored == std::rotr(crc, 15) + 0xa282ead8;
}

bool starts_as_tfrecord(std::string_view head) {
  return head.size() >= kHeaderBytes && ends_in_its_checksum(head.substr(0, kHeaderBytes));
}

std::vector<ShardIndex::Member> find_tfrecord_members(const ByteSource& source,
                                                      const ShardKind::Found& found) {
  std::vector<ShardIndex::Member> members;
  BufferedSource headers(source);
  for (std::int64_t offset = 0; offset < source.size;) {
    source.cancellation.check();
    const auto refuse = [&](const char* reason) {
      throw FileError(source.name,
                      fmt::format("record {} at byte {} {}", members.size(), offset, reason));
    };
    const std::int64_t left = source.size - offset;
    if (left < kHeaderBytes + kChecksumBytes) refuse("is cut short");
    const std::string_view header = headers.view(offset, kHeaderBytes);
    if (!starts_as_tfrecord(header)) {
      refuse(offset == 0 ? "has a wrong checksum; is this a TFRecord file?"
                         : "has a wrong checksum of its length");
    }
    std::uint64_t length = 0;
    std::memcpy(&length, header.data(), sizeof(length));
    if (std::cmp_greater(length, left - kHeaderBytes - kChecksumBytes)) refuse("is cut short");
    if (length > INT32_MAX) refuse("has 2 GiB or more");
    if (std::ssize(members) == limits::kShardMembers) refuse("is past the limit of records");
    members.push_back({offset + kHeaderBytes, static_cast<std::int64_t>(length) + kChecksumBytes});
    if (found) found(members.back());
    offset += kHeaderBytes + members.back().size;
  }
  return members;
}

}  // namespace

const ShardKind& tfrecord_kind() {
  static const ShardKind kind{"tfrecord",
                              {"*.tfrec*", "*.record*", "*-[0-9]*-of-[0-9]*"},
                              starts_as_tfrecord,
                              find_tfrecord_members,
                              tfrecord_members_from_index};
  return kind;
}

std::string_view checked_tfrecord(std::string_view member) {
  if (member.size() < kChecksumBytes || !ends_in_its_checksum(member))
    throw SampleError("the record does not match its checksum");
  return member.substr(0, member.size() - kChecksumBytes);
}

}  // namespace headrace
