#include <atomic>
#include <fstream>
#include <thread>

#include "storage/cache/held_file.h"
#include "storage/remote/cached_bytes.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kMib = 1 << 20;

class Cache : public testing::Test {
 protected:
  // One job's way into the folder.
  std::unique_ptr<DiskCache> job(std::int64_t limit_mib, std::int64_t fetched_mib = 0) const {
    return std::make_unique<DiskCache>(CacheOptions{.folder = folder_.path() / "cache",
                                                    .limit_bytes = limit_mib * kMib,
                                                    .fetched_bytes = fetched_mib * kMib});
  }

  // A little under `mib`, so that it fits that room with its checksums.
  std::unique_ptr<HeldFile> hold(DiskCache& cache, const std::string& name, std::int64_t mib,
                                 const std::string& version = "1") {
    const auto make = [this, name, mib](const HeldFile::Write& write) {
      ++made_;
      for (std::int64_t piece = 0; piece < mib; ++piece) write(std::string(1'000'000, name[0]));
    };
    auto file = std::make_unique<HeldFile>(cache, HeldFile::Origin{.name = name,
                                                                   .location = origin(name),
                                                                   .version = version,
                                                                   .may_reuse = !version.empty(),
                                                                   .make = make});
    file->fill();
    return file;
  }

  std::string origin(const std::string& name) const {
    std::ofstream(folder_.path() / name, std::ios::app).close();
    return folder_.path() / name;
  }

  static bool store(DiskCache& cache, int number) {
    return cache.store(Shelf::fetched_bytes, cache_name(std::to_string(number)),
                       CachedBytes{"1", std::string(1'000'000, 'x')});
  }

  std::vector<fs::path> files() const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(folder_.path() / "cache")) {
      if (entry.is_regular_file()) found.push_back(entry);
    }
    return found;
  }

  std::int64_t stored_bytes() const {
    std::int64_t bytes = 0;
    for (const fs::path& file : files()) bytes += static_cast<std::int64_t>(fs::file_size(file));
    return bytes;
  }

  void let_a_day_pass() const {
    for (const fs::path& file : files())
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(24));
  }

  static char last_letter(const File& file) {
    char letter = 0;
    file.read_at(file.size_bytes() - 1, std::as_writable_bytes(std::span(&letter, 1)));
    return letter;
  }

  TemporaryFolder folder_;
  std::atomic<int> made_ = 0;
};

TEST_F(Cache, WhatARunningJobHoldsStaysAndWhatDoesNotFitIsRefused) {
  auto first = job(10);
  auto running = hold(*first, "a", 6);
  let_a_day_pass();
  const auto second = job(10);
  try {
    hold(*second, "b", 5);
    ADD_FAILURE() << "it was not refused";
  } catch (const CacheFull& full) {
    EXPECT_NEAR(full.needed_bytes(), 5'000'000, 5000);
    EXPECT_THAT(full.what(), HasSubstr("may take 10 MiB, of which other running jobs hold 5"));
  }
  EXPECT_LT(stored_bytes(), 6 * kMib);
  EXPECT_EQ(last_letter(*running), 'a');
  EXPECT_EQ(made_, 2);

  running.reset();
  first.reset();
  EXPECT_EQ(last_letter(*hold(*second, "b", 5)), 'b');
  EXPECT_LT(stored_bytes(), 5 * kMib);
}

TEST_F(Cache, TheLongestUnusedGoesFirst) {
  for (const char* name : {"a", "b", "c", "a", "d"}) {
    hold(*job(3), name, 1);
    let_a_day_pass();
  }
  EXPECT_EQ(made_, 4);
  for (const char* name : {"a", "c", "d"}) hold(*job(3), name, 1);
  EXPECT_EQ(made_, 4);
}

TEST_F(Cache, EntriesKeepToTheirShelfAndMakeWayForHeldFiles) {
  const auto cache = job(10, 4);
  for (int number = 0; number < 6; ++number) EXPECT_EQ(store(*cache, number), number < 4);
  const auto held = hold(*cache, "a", 8);
  EXPECT_LE(stored_bytes(), 10 * kMib);
  let_a_day_pass();
  const auto later = job(10, 4);
  for (int number = 10; number < 14; ++number) EXPECT_EQ(store(*later, number), number < 12);
  EXPECT_EQ(last_letter(*held), 'a');
  EXPECT_EQ(made_, 1);
}

TEST_F(Cache, CopiesOfOriginsThatAreGoneOrChangedGoUnlessTheyAreHeld) {
  auto running = job(100);
  hold(*running, "a", 1);
  hold(*running, "b", 1);
  fs::remove(origin("a"));
  hold(*job(100), "b", 1, "2");
  EXPECT_EQ(stored_bytes() / 1'000'000, 3);
  running.reset();
  hold(*job(100), "b", 1, "3");
  EXPECT_EQ(stored_bytes() / 1'000'000, 1);
}

TEST_F(Cache, RanksThatStartTogetherMakeOneCopy) {
  {
    std::vector<std::jthread> ranks(6);
    for (std::jthread& rank : ranks)
      rank = std::jthread([this] { EXPECT_EQ(last_letter(*hold(*job(5), "a", 4)), 'a'); });
  }
  EXPECT_EQ(made_, 1);
}

TEST_F(Cache, ACopyThatCannotBeReusedNeedsItsRoomOnlyOnce) {
  for (int run = 0; run < 3; ++run) EXPECT_EQ(last_letter(*hold(*job(5), "a", 4, "")), 'a');
  EXPECT_EQ(made_, 3);
}

TEST_F(Cache, AJobHoldsItsCopiesAgainAfterTheFolderIsDeleted) {
  const auto running = job(5);
  const auto held = hold(*running, "a", 4);
  fs::remove_all(folder_.path() / "cache");
  EXPECT_EQ(last_letter(*held), 'a');
  EXPECT_THROW(hold(*job(5), "b", 4), CacheFull);
}

TEST_F(Cache, AProcessThatKeepsItLockedStallsNoJobForGood) {
  const Tally suspended(folder_.path() / "cache", [] {});
  const auto cache = job(5, 5);
  EXPECT_FALSE(store(*cache, 0));
  const std::atomic<bool> cancelled = true;
  EXPECT_THAT(
      error_of<Error>([&] { HeldFile(*cache, {.cancellation = Cancellation(&cancelled)}); }),
      HasSubstr("cancelled"));
}

TEST_F(Cache, DamageIsNoticed) {
  const auto cache = job(4, 1);
  const auto held = hold(*cache, "a", 3);
  ASSERT_TRUE(store(*cache, 0));
  ASSERT_TRUE(cache->find<CachedBytes>(Shelf::fetched_bytes, cache_name("0")));
  for (const fs::path& file : files()) {
    if (fs::file_size(file) > 1000) std::fstream(file).seekp(-20, std::ios::end) << '?';
  }
  EXPECT_FALSE(cache->find<CachedBytes>(Shelf::fetched_bytes, cache_name("0")));
  EXPECT_EQ(last_letter(*held), 'a');
  EXPECT_EQ(made_, 2);
}

TEST_F(Cache, OtherFilesInItsFolderAreLeftAlone) {
  const fs::path own = folder_.write("cache/unpacked/notes/mine.txt", std::string(3 * kMib, 'x'));
  let_a_day_pass();
  hold(*job(2), "a", 2);
  EXPECT_TRUE(fs::exists(own));
}

// Jobs come and go, and each holds or stores something.
TEST_F(Cache, StaysWithinItsLimitAndEvictsNothingThatIsHeld) {
  struct Job {
    std::unique_ptr<DiskCache> cache;
    std::vector<std::unique_ptr<HeldFile>> held{};
  };
  RandomStream random({}, 0, 0);
  std::array<Job, 3> jobs;
  int refusals = 0;
  for (int turn = 0; turn < 120; ++turn) {
    Job& one = jobs[random.below(3)];
    if (!one.cache || random.below(4) == 0) {
      one.held.clear();
      one.cache = job(8, 3);
    }
    const auto number = static_cast<int>(random.below(10));
    try {
      if (random.below(2) == 0) {
        store(*one.cache, number);
      } else {
        one.held.push_back(hold(*one.cache, std::to_string(number), 1 + number % 3));
      }
    } catch (const CacheFull&) {
      ++refusals;
    }
    if (random.below(5) == 0) let_a_day_pass();
    const int made_before = made_;
    for (const Job& running : jobs) {
      for (const auto& file : running.held) last_letter(*file);
    }
    ASSERT_EQ(made_, made_before) << turn;
    ASSERT_LE(stored_bytes(), 8 * kMib) << turn;
  }
  EXPECT_GT(refusals, 0);
}

}  // namespace
}  // namespace headrace::test
