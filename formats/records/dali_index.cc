// The indexes that DALI's wds2idx and tfrecord2idx write. Neither says which file it was made from,
// so each is checked against its shard as far as a few small reads can.

#include "formats/records/dali_index.h"

#include <algorithm>
#include <set>

#include "core/file.h"
#include "core/system/text.h"
#include "formats/records/shard_format.h"

namespace headrace {
namespace {

using Members = std::vector<ShardIndex::Member>;

constexpr std::int64_t kTarHeaderBytes = 512;
constexpr std::size_t kMostCheckedGaps = 16;
constexpr std::int64_t kLargestGapBytes = 1 << 20;

std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words = split(trim(line), ' ');
  std::erase(words, "");
  return words;
}

std::int64_t padded_end(const ShardIndex::Member& member) {
  return member.offset + (member.size + kTarHeaderBytes - 1) / kTarHeaderBytes * kTarHeaderBytes;
}

// The members of a tar that has the shard's bytes [begin, end), and then `zeros`.
Members members_between(const ByteSource& shard, std::int64_t begin, std::int64_t end,
                        std::int64_t zeros) {
  std::string bytes(end - begin, '\0');
  shard.read(begin, std::as_writable_bytes(std::span(bytes)));
  const auto read = [&](std::int64_t offset, std::span<std::byte> into) {
    std::ranges::fill(into, std::byte{0});
    if (offset < std::ssize(bytes))
      bytes.copy(reinterpret_cast<char*>(into.data()), into.size(), offset);
  };
  return tar_kind().find_members({shard.name, end - begin + zeros, 4096, read}, {});
}

// The gap before a member holds its headers, and could hide a member that the index lacks. A tar's
// gaps have few sizes, so one of each size is parsed, and the last gap, and the end.
bool fits_tar(const Members& members, const ByteSource& shard) try {
  std::set<std::int64_t> gaps;
  std::int64_t end = 0;
  for (const ShardIndex::Member& member : members) {
    const std::int64_t gap = member.offset - end;
    if (gap < kTarHeaderBytes || gap > kLargestGapBytes || member.size > shard.size - member.offset)
      return false;
    if (gaps.insert(gap).second || &member == &members.back()) {
      if (gaps.size() > kMostCheckedGaps ||
          members_between(shard, end, member.offset,
                          padded_end(member) - member.offset + 2 * kTarHeaderBytes) !=
              Members{{gap, member.size, member.name}})
        return false;
    }
    end = padded_end(member);
  }
  return end < shard.size && shard.size - end <= kLargestGapBytes &&
         members_between(shard, end, shard.size, 0).empty();
} catch (const FileError&) {
  return false;
}

}  // namespace

// After the line `v1.2 COUNT`, each line is a sample: `EXTENSION OFFSET SIZE NAME` for each member.
std::optional<Members> tar_members_from_index(std::string_view text, const ByteSource& shard) {
  if (!text.starts_with("v1.2 ")) return std::nullopt;
  Members members;
  for (const std::string& line : split(text.substr(std::min(text.find('\n'), text.size())), '\n')) {
    const std::vector<std::string> words = words_of(line);
    if (words.size() % 4 != 0) return std::nullopt;
    for (std::size_t word = 0; word < words.size(); word += 4) {
      members.push_back({parse_number<std::int64_t>(words[word + 1]).value_or(-1),
                         parse_number<std::int64_t>(words[word + 2]).value_or(-1),
                         words[word + 3]});
      if (members.back().offset < 0 || members.back().size < 0) return std::nullopt;
    }
  }
  return !members.empty() && fits_tar(members, shard) ? std::optional(members) : std::nullopt;
}

// Each line is a record's offset and size, with its header and checksum. They must cover the file,
// and the checksum that every read verifies does the rest.
std::optional<Members> tfrecord_members_from_index(std::string_view text, const ByteSource& shard) {
  constexpr std::int64_t kRecordHeaderBytes = 12;
  Members members;
  std::int64_t end = 0;
  for (const std::string& line : split(text, '\n')) {
    const std::vector<std::string> words = words_of(line);
    if (words.empty()) continue;
    const std::int64_t size = parse_number<std::int32_t>(words.back()).value_or(0);
    if (words.size() != 2 || parse_number<std::int64_t>(words[0]) != end ||
        size < kRecordHeaderBytes + 4)
      return std::nullopt;
    members.push_back({end + kRecordHeaderBytes, size - kRecordHeaderBytes});
    end += size;
  }
  if (members.empty() || end != shard.size) return std::nullopt;
  for (const ShardIndex::Member& member :
       {members.front(), members[members.size() / 2], members.back()}) {
    std::string header(kRecordHeaderBytes, '\0');
    shard.read(member.offset - kRecordHeaderBytes, std::as_writable_bytes(std::span(header)));
    std::int64_t length = 0;
    header.copy(reinterpret_cast<char*>(&length), sizeof(length));
    if (!tfrecord_kind().starts_plainly(header) || length != member.size - 4) return std::nullopt;
  }
  return members;
}

bool is_tar_header_of(std::string_view header, std::string_view key, std::int64_t size) {
  constexpr std::size_t kSizeOffset = 124;
  constexpr std::size_t kSureNameBytes = 80;
  const std::string_view digits = trim(header.substr(kSizeOffset, 11));
  std::int64_t stated = -1;
  std::from_chars(digits.data(), digits.data() + digits.size(), stated, 8);
  // A name that is long, or not ASCII, lies in a header of its own.
  const bool is_simple = key.size() <= kSureNameBytes && std::ranges::none_of(key, [](char letter) {
                           return (letter & 0x80) != 0;
                         });
  return stated == size && (!is_simple || (header.starts_with(key) && header[key.size()] == '.'));
}

}  // namespace headrace
