#include "storage/file_access.h"

#include "tests/support/support.h"

namespace headrace::test {
namespace {

TEST(FileAccess, JudgesAFileByItsRealPath) {
  const TemporaryFolder folder;
  const std::filesystem::path top = std::filesystem::canonical(folder.path());
  folder.write("root/class/a", "inside");
  folder.write("root two/a", "outside");
  std::filesystem::create_symlink(top / "root/class", top / "root/in");
  std::filesystem::create_symlink(top / "root two", top / "root/out");
  std::filesystem::create_symlink(top / "root two/a", top / "root/class/out");
  std::filesystem::create_symlink("root", top / "alias");
  const FileAccess access({top / "root"}, std::nullopt);
  const auto size_of = [&](const char* name) { return access.open(top / name, 100).size_bytes(); };
  for (const char* name : {"root/class/a", "root/./class//a", "root/in/a", "alias/class/a",
                           "root/class/../class/a", "root/out/../root/class/a"}) {
    EXPECT_EQ(size_of(name), 6) << name;
  }
  for (const char* name : {"root two/a", "root/../root two/a", "root/out/a", "root/class/out",
                           "root/in/../../root two/a", "root/out/absent"}) {
    EXPECT_THAT(error_of<Error>([&] { size_of(name); }), HasSubstr("lies outside")) << name;
  }
  EXPECT_THAT(error_of<FileError>([&] { size_of("root/absent"); }), HasSubstr("No such file"));
}

}  // namespace
}  // namespace headrace::test
