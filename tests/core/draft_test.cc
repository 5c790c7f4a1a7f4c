#include <fcntl.h>
#include <sys/file.h>

#include "core/file.h"
#include "core/system/stale_drafts.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

TEST(Drafts, OnlyThoseThatNobodyHoldsAreRemoved) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "state";
  const std::filesystem::path stale = folder.write("state.0123abcd.tmp", "");
  const std::vector others = {folder.write("state.4567abcd.tmp", ""),
                              folder.write("state.my-notes.tmp", ""), folder.write("state.tmp", ""),
                              folder.write("other.0123abcd.tmp", "")};
  const FileDescriptor held(open(others.front().c_str(), O_WRONLY | O_CLOEXEC));
  ASSERT_EQ(flock(held.number(), LOCK_EX), 0);
  DraftFile draft(path);
  draft.append("new");

  remove_stale_drafts(path);
  draft.publish();
  EXPECT_EQ(read_file(path, 10), "new");
  EXPECT_FALSE(std::filesystem::exists(stale));
  for (const std::filesystem::path& other : others) EXPECT_TRUE(std::filesystem::exists(other));
}

}  // namespace
}  // namespace headrace::test
