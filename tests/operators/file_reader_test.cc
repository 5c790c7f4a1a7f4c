#include <fmt/format.h>
#include <sys/stat.h>

#include "tests/support/support.h"

namespace headrace::test {
namespace {

class FileReader : public ::testing::Test {
 protected:
  // Each file holds its own name.
  void create(const std::vector<std::string>& names) const {
    for (const std::string& name : names) folder.write(name, name);
  }

  static Graph reader(const std::vector<Keyword>& keywords) {
    GraphBuilder graph(Registry::builtin().schemas());
    const Call files = graph.add("readers.file", {}, keywords);
    graph.output("data", files["data"]);
    graph.output("label", files["label"]);
    return graph.build(1);
  }

  // "contents=label" for each sample.
  static std::vector<std::string> read(const std::vector<Keyword>& keywords) {
    std::vector<std::string> samples;
    for (const StepResult& step : run_all(reader(keywords))) {
      const auto data = step["data"][0].values<std::uint8_t>();
      samples.push_back(
          fmt::format("{}={}", std::string(data.begin(), data.end()), step["label"][0].number(0)));
    }
    return samples;
  }

  std::vector<std::string> read_list(const std::string& text) const {
    return read({{"file_list", folder.write("list.txt", text)}});
  }

  TemporaryFolder folder;
};

TEST_F(FileReader, ReadsClassFoldersAtAnyDepthInByteOrder) {
  create({"cat/b.JPG", "cat/a b.png", "cat/deep/er/a.jpeg", "Dog/é.jpg", "empty/notes.txt",
          "fox/a.jpg", "cat/._a.jpg", ".git/a.jpg", "__MACOSX/cat/._b.JPG", "loose.jpg"});
  EXPECT_THAT(read({{"file_root", folder.path()}}),
              ElementsAre("Dog/é.jpg=0", "cat/a b.png=1", "cat/b.JPG=1", "cat/deep/er/a.jpeg=1",
                          "fox/a.jpg=3"));
  const Pipeline pipeline(reader({{"file_root", folder.path()}}));
  EXPECT_THAT(pipeline.dataset()->class_names, ElementsAre("Dog", "cat", "empty", "fox"));
  EXPECT_EQ(pipeline.dataset()->ignored_entries, 5);
  EXPECT_THAT(
      read({{"file_root", folder.path()}, {"file_filters", "*.txt"}, {"dir_filters", "e*"}}),
      ElementsAre("empty/notes.txt=0"));
}

TEST_F(FileReader, ReadsAFlatFolderOrGivenFiles) {
  create({"b.jpg", "a.jpg", "other/notes.txt"});
  EXPECT_THAT(read({{"file_root", folder.path()}}), ElementsAre("a.jpg=0", "b.jpg=0"));
  EXPECT_THAT(read({{"file_root", folder.path()}, {"files", {"b.jpg", "a.jpg"}}}),
              ElementsAre("b.jpg=0", "a.jpg=1"));
  EXPECT_THAT(read({{"files", folder.path() / "a.jpg"}, {"labels", -4}}), ElementsAre("a.jpg=-4"));
}

TEST_F(FileReader, ReadsListsAsPeopleSaveThem) {
  create({"a 1.jpg", "b,\"c\".jpg"});
  for (const char* text :
       {"a 1.jpg 3\nb,\"c\".jpg 4", "\ufeffa 1.jpg 3\r\n\r\nb,\"c\".jpg 4\r\n",
        "a 1.jpg\t3 \r  b,\"c\".jpg\t\t4\r", "a 1.jpg,3\n\"b,\"\"c\"\".jpg\",\"4\"\n",
        "./a 1.jpg ; 3\nb,\"c\".jpg;4\n\n"}) {
    EXPECT_THAT(read_list(text), ElementsAre("a 1.jpg=3", "b,\"c\".jpg=4")) << text;
  }
}

TEST_F(FileReader, NamesTheBadLineOfAList) {
  EXPECT_THAT(error_of([&] { read_list("a.jpg 1\n\nb.jpg\n"); }),
              HasSubstr("list.txt:3: expected a path and then"));
  EXPECT_THAT(error_of([&] { read_list("a.jpg 99999999999"); }), HasSubstr("list.txt:1"));
  EXPECT_THAT(error_of([&] { read_list("path,label\na.jpg,1"); }), HasSubstr("header"));
  EXPECT_THAT(error_of([&] { read_list("\n"); }), HasSubstr("names no files"));
}

TEST_F(FileReader, SaysWhyAFolderGivesNothing) {
  const auto error = [&](const std::filesystem::path& root) {
    return error_of([&] { read({{"file_root", root}}); });
  };
  EXPECT_THAT(error(folder.path() / "absent"),
              AllOf(HasSubstr("(readers.file)"), HasSubstr("absent: cannot list")));
  create({"cat/notes.txt"});
  EXPECT_THAT(error(folder.path()), HasSubstr("holds no file that matches"));
  std::filesystem::create_directory_symlink("..", folder.path() / "cat/up");
  EXPECT_THAT(error(folder.path()), HasSubstr("link back"));
}

TEST_F(FileReader, ABadFileIsASampleErrorThatNamesIt) {
  folder.write("empty", "");
  folder.write("big", "123456");
  folder.write("folder/child", "");
  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);
  const auto error = [&](const char* name) {
    return error_of<SampleError>([&] {
      read({{"files", folder.path() / name}, {"max_file_bytes", 5}});
    });
  };
  EXPECT_THAT(error("empty"), HasSubstr("empty (sample 0): the file is empty"));
  EXPECT_THAT(error("big"), HasSubstr("big (sample 0): has 6 bytes; the limit is 5"));
  EXPECT_THAT(error("gone"), HasSubstr("gone (sample 0): cannot open: No such file"));
  EXPECT_THAT(error("folder"), HasSubstr("is a folder"));
  EXPECT_THAT(error("pipe"), HasSubstr("not a regular file"));
}

}  // namespace
}  // namespace headrace::test
