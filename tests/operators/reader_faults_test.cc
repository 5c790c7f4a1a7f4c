#include <fmt/format.h>

#include "formats/records/csv.h"
#include "formats/records/file_list.h"
#include "formats/records/shard_format.h"
#include "operators/readers/listing/folder_scan.h"
#include "operators/readers/listing/mount_watch.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;

Graph graph_of(const std::string& reader, const std::vector<Keyword>& keywords) {
  GraphBuilder graph(Registry::builtin().schemas());
  graph.output("first", graph.add("readers." + reader, {}, keywords)[0]);
  return graph.build(1);
}

// Every reader of whole files, over the data that `fill` makes.
std::vector<Graph> readers_of(const fs::path& root) {
  return {
      graph_of("file", {{"file_root", root / "images"}}),
      graph_of("file", {{"file_list", root / "list.txt"}}),
      graph_of("numpy", {{"file_root", root / "images"},
                         {"file_filters", "*.jpg"},
                         {"dtype", "uint8"},
                         {"ndim", 1}}),
      graph_of("manifest", {{"paths", root / "rows.csv"}, {"columns", "path"}, {"types", "file"}})};
}

void fill(const TemporaryFolder& folder) {
  std::string list;
  std::string rows = "path\n";
  for (int index = 0; index < 40; ++index) {
    const std::string path = fmt::format("images/{}/{}.jpg", index % 4, index);
    folder.write(path, "bytes");
    list += path + " 0\n";
    rows += path + "\n";
  }
  folder.write("list.txt", list);
  folder.write("rows.csv", rows);
}

TEST(MountWatch, TellsALostRootFromLostFiles) {
  const TemporaryFolder folder;
  MountWatch watch;
  watch.add({folder.write("root/a/1", ""), folder.write("root/ab/2", ""), "http://host/3"});
  fs::remove_all(folder.path() / "root/a");
  EXPECT_NO_THROW(watch.check());
  fs::remove_all(folder.path() / "root/ab");
  EXPECT_THAT(error_of<MachineError>([&] { watch.check(); }),
              HasSubstr("root/: the dataset's folder is empty"));
  fs::remove(folder.path() / "root");
  EXPECT_THAT(error_of<MachineError>([&] { watch.check(); }), HasSubstr("cannot be reached"));
}

TEST(MountWatch, NoticesAFolderThatHasMovedToAnotherDevice) {
  const TemporaryFolder folder;
  fs::create_directory_symlink("/proc", folder.path() / "mounted");
  MountWatch watch;
  watch.add({folder.write("near/1", ""), folder.path() / "mounted/version"});
  EXPECT_NO_THROW(watch.check());
  fs::remove(folder.path() / "mounted");
  EXPECT_THAT(error_of<MachineError>([&] { watch.check(); }), HasSubstr("another device"));
}

std::vector<Dataset> datasets_of(const fs::path& root, bool proves_contents = true) {
  RunOptions options;
  options.resources.proves_contents = proves_contents;
  std::vector<Dataset> datasets;
  for (const Graph& graph : readers_of(root))
    datasets.push_back(*Pipeline(graph, options).dataset());
  return datasets;
}

TEST(ContentProof, CoversSizesButNotPlacesAndLeavesTheFingerprintAlone) {
  const std::array<TemporaryFolder, 4> copies;
  for (const TemporaryFolder& copy : copies) fill(copy);
  copies[2].write("images/1/17.jpg", "more bytes");
  fs::remove(copies[3].path() / "images/1/17.jpg");
  const auto original = datasets_of(copies[0].path());
  const auto same = datasets_of(copies[1].path());
  const auto resized = datasets_of(copies[2].path());
  const auto partial = datasets_of(copies[3].path());
  const auto unproved = datasets_of(copies[0].path(), false);
  const auto unproved_resized = datasets_of(copies[2].path(), false);
  for (std::size_t reader = 0; reader < original.size(); ++reader) {
    SCOPED_TRACE(reader);
    EXPECT_EQ(original[reader].content_proof, same[reader].content_proof);
    EXPECT_NE(original[reader].content_proof, resized[reader].content_proof);
    EXPECT_NE(original[reader].content_proof, partial[reader].content_proof);
    EXPECT_EQ(original[reader].fingerprints, resized[reader].fingerprints);
    EXPECT_EQ(unproved[reader].content_proof, unproved_resized[reader].content_proof);
  }
}

TEST(ReaderFaults, ALostMountStopsAJobThatSkipsBadSamples) {
  const TemporaryFolder folder;
  fill(folder);
  RunOptions options;
  options.on_error = OnError::skip;
  options.max_errors = INT64_MAX;
  Pipeline pipeline(graph_of("file", {{"file_list", folder.path() / "list.txt"},
                                      {"samples_per_epoch", 1'000'000}}),
                    options);
  ASSERT_TRUE(pipeline.next());
  fs::rename(folder.path() / "images", folder.path() / "elsewhere");
  const auto drain = [&] {
    while (pipeline.next()) {
    }
  };
  EXPECT_THAT(error_of<MachineError>(drain), HasSubstr("was its mount lost?"));
  EXPECT_TRUE(pipeline.passed_over().empty());
}

TEST(ReaderFaults, ListingsReadTheCancelFlag) {
  const TemporaryFolder folder;
  fill(folder);
  const std::atomic<bool> flag = true;
  const Cancellation cancelled(&flag);
  const ByteSource shard{"shard", 1024, 512,
                         [](auto, auto bytes) { std::ranges::fill(bytes, std::byte()); },
                         cancelled};
  const std::vector<std::function<void()>> listings = {
      [&] { scan_folder(folder.path(), {}, Storage(), cancelled); },
      [&] { parse_file_list("a.jpg 0", "list", ListColumns::label, cancelled); },
      [&] { const CsvRows rows("a,b", "rows", CsvRows::Quotes::unstated, cancelled); },
      [&] { tfrecord_kind().find_members(shard, {}); }};
  for (const auto& listing : listings)
    EXPECT_THAT(error_of<Error>(listing), HasSubstr("cancelled"));
}

}  // namespace
}  // namespace headrace::test
