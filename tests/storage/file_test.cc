#include <future>

#include "storage/storage.h"
#include "tests/support/support.h"
#include "tests/support/web_server.h"

namespace headrace::test {
namespace {

class OpenFile : public testing::Test {
 protected:
  OpenFile() : contents_(2 << 20, '\0') {
    RandomStream random({}, 0, 0);
    for (char& letter : contents_) letter = static_cast<char>(random.below(256));
    path_ = folder_.write("data/file", contents_);
  }

  Storage storage(std::int64_t fetched_bytes = 0) const {
    return Storage({}, nullptr,
                   std::make_shared<DiskCache>(CacheOptions{.folder = folder_.path() / "cache",
                                                            .fetched_bytes = fetched_bytes}));
  }

  static std::unique_ptr<const File> open(const Storage& from, const std::string& location) {
    std::string head;
    return from.open(from.probe(location, head));
  }

  // Reads the ranges, given by offset and size, in two halves, and compares them with the file.
  void expect_read(const File& file, const std::vector<std::pair<int, int>>& wanted) const {
    std::vector<std::string> parts;
    std::vector<FileRange> ranges;
    parts.reserve(wanted.size());
    ranges.reserve(wanted.size());
    for (const auto& [offset, size] : wanted)
      ranges.push_back({offset, std::as_writable_bytes(std::span(parts.emplace_back(size, '?')))});
    const auto ready = std::make_shared<std::promise<void>>();
    std::future<void> is_ready = ready->get_future();
    const FinishRead finish = file.start_read(ranges, [ready] { ready->set_value(); });
    is_ready.wait();
    finish();
    for (std::size_t index = 0; index < parts.size(); ++index)
      EXPECT_TRUE(parts[index] == contents_.substr(wanted[index].first, wanted[index].second));
  }

  TemporaryFolder folder_;
  std::string contents_;
  std::string path_;
  WebServer web_{folder_.path() / "data"};
};

TEST_F(OpenFile, AnyRangesGiveTheSameBytesFromADiskAServerAndTheCache) {
  const Storage plain = storage();
  const Storage caching = storage(1 << 30);
  const std::array files = {open(plain, path_), open(plain, web_.url("file")),
                            open(caching, web_.url("file"))};
  for (int seed = 0; seed < 20; ++seed) {
    RandomStream random({}, seed, 0);
    std::vector<std::pair<int, int>> ranges(random.below(6));
    for (auto& [offset, size] : ranges) {
      size = random.below(4) == 0 ? 0 : static_cast<int>(random.below(200'000));
      offset = static_cast<int>(random.below(std::ssize(contents_) - size + 1));
    }
    for (const auto& file : files) expect_read(*file, ranges);
    const int asked = web_.request_count();
    expect_read(*files[2], ranges);
    EXPECT_EQ(web_.request_count(), asked) << seed;
  }
}

TEST_F(OpenFile, NeighboursShareARequest) {
  const Storage plain = storage();
  const auto file = open(plain, web_.url("file"));
  const int asked = web_.request_count();
  expect_read(*file, {{2'000'000, 10}, {5000, 100}, {0, 100}, {50, 100}});
  EXPECT_EQ(web_.request_count() - asked, 2);
}

TEST_F(OpenFile, AChangedFileStopsTheJobAndALostOneBlamesTheMachine) {
  const Storage plain = storage();
  std::string head;
  const std::array objects = {plain.probe(path_, head), plain.probe(web_.url("file"), head)};
  const auto read = [&](const StoredObject& object) {
    plain.open(object)->read_at(0, std::as_writable_bytes(std::span(head)));
  };
  folder_.write("data/file", contents_ + "more");
  for (const StoredObject& object : objects)
    EXPECT_THAT(error_of<Error>([&] { read(object); }), HasSubstr("has changed"));
  std::filesystem::remove(path_);
  for (const StoredObject& object : objects) EXPECT_THROW(read(object), MachineError);
}

TEST(StartTogether, FinishesEveryReadAndThenThrowsTheFirstError) {
  ReadReady slow;
  int finished = 0;
  bool is_ready = false;
  const FinishRead finish =
      start_together({[](const ReadReady&) -> FinishRead { throw Error("first"); },
                      [&](ReadReady ready) -> FinishRead {
                        slow = std::move(ready);
                        return [&] {
                          ++finished;
                          throw Error("second");
                        };
                      }},
                     [&] { is_ready = true; });
  EXPECT_FALSE(is_ready);
  slow();
  EXPECT_TRUE(is_ready);
  EXPECT_EQ(error_of<Error>(finish), "first");
  EXPECT_EQ(finished, 1);
}

}  // namespace
}  // namespace headrace::test
