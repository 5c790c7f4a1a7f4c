#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <clocale>
#include <unordered_map>

#include "core/file.h"
#include "core/limits.h"
#include "formats/records/compression.h"
#include "formats/records/dali_index.h"
#include "formats/records/shard_format.h"

namespace headrace {
namespace {

constexpr std::int64_t kBlockBytes = 512;

// Sets this thread's locale to UTF-8 for as long as it lives. libarchive converts names to the
// thread's locale, and the names of samples must not depend on the user's settings.
class Utf8Locale {
 public:
  Utf8Locale() : own_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), earlier_(uselocale(own_)) {}
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(earlier_);
    if (own_ != nullptr) freelocale(own_);
  }

 private:
  locale_t own_;
  locale_t earlier_;
};

// The oldest tars have no signature and start with a member's name, which may look like a zlib
// header. So a file that starts like zlib is taken for a plain tar.
bool starts_as_tar(std::string_view head) {
  return (head.size() > 262 && head.substr(257, 5) == "ustar") || looks_like_zlib(head);
}

std::vector<ShardIndex::Member> find_tar_members(const ByteSource& source,
                                                 const ShardKind::Found& found_one) {
  if (source.size == 0) throw FileError(source.name, "is empty");
  const Utf8Locale locale;
  const ArchiveInput input(source, [](archive* handle) {
    archive_read_support_format_tar(handle);
    // Without the first option, a file of tars that `cat` has joined would end with the first tar.
    archive_read_set_options(handle, "tar:read_concatenated_archives,tar:!mac-ext");
  });
  std::vector<ShardIndex::Member> members;
  std::unordered_map<std::string, std::size_t> by_name;
  std::int64_t end = 0;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(input.get(), &entry)) != ARCHIVE_EOF;) {
    source.cancellation.check();
    if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) ||
        archive_entry_pathname(entry) == nullptr)
      input.fail(fmt::format("is damaged or cut short after byte {}", end));
    ShardIndex::Member member{archive_filter_bytes(input.get(), 0), archive_entry_size(entry),
                              archive_entry_pathname(entry)};
    const auto refuse = [&](const char* reason) {
      throw FileError(source.name,
                      fmt::format("member {} at byte {} {}", member.name, member.offset, reason));
    };
    if (archive_entry_sparse_count(entry) > 0) refuse("is sparse; pack it without --sparse");
    if (member.size < 0 || member.size > source.size - member.offset) refuse("is cut short");
    if (std::ssize(members) == limits::kShardMembers) refuse("is past the limit of members");
    end = member.offset + (member.size + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
    const char* target = archive_entry_hardlink(entry);
    if (const auto found = by_name.find(target == nullptr ? "" : target);
        target != nullptr && found != by_name.end()) {
      member = {members[found->second].offset, members[found->second].size, member.name};
    } else if (target != nullptr || archive_entry_filetype(entry) == AE_IFLNK) {
      member = {.name = member.name};
    } else if (archive_entry_filetype(entry) != AE_IFREG) {
      continue;
    }
    if (found_one) found_one(member);
    by_name[member.name] = members.size();
    members.push_back(std::move(member));
  }
  if (source.size < end + kBlockBytes)
    throw FileError(source.name, fmt::format("is cut short: no end marker follows byte {}", end));
  return members;
}

}  // namespace

const ShardKind& tar_kind() {
  static const ShardKind kind{"tar",
                              {"*.tar", "*.tgz", "*.tar.gz", "*.tar.bz2", "*.tar.xz", "*.tar.zst"},
                              starts_as_tar,
                              find_tar_members,
                              tar_members_from_index};
  return kind;
}

}  // namespace headrace
