#include "core/system/stale_drafts.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <string>
#include <string_view>

#include "core/file.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

// The draft of `state` is named as `state.0123abcd.tmp`.
bool is_draft_of(std::string_view name, const std::string& final_name) {
  constexpr std::size_t kDigits = 8;
  if (!name.starts_with(final_name + ".")) return false;
  name.remove_prefix(final_name.size() + 1);
  return name.find_first_not_of("0123456789abcdef") == kDigits &&
         name.substr(kDigits) == DraftFile::kSuffix;
}

}  // namespace

void remove_stale_drafts(const fs::path& path) {
  std::error_code ignored;
  for (fs::directory_iterator entry(path.has_parent_path() ? path.parent_path() : ".", ignored),
       end;
       entry != end; entry.increment(ignored)) {
    if (!is_draft_of(entry->path().filename().native(), path.filename())) continue;
    const FileDescriptor draft(
        open(entry->path().c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (flock(draft.number(), LOCK_EX | LOCK_NB) == 0) unlink(entry->path().c_str());
  }
}

}  // namespace headrace
