#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/system/cancellation.h"
#include "storage/cache/leases.h"
#include "storage/cache/tally.h"
#include "storage/cache_options.h"

namespace headrace {

// Keeps a cache folder within its limits, for one job. Processes take turns by its Tally.
//
// When room is short, entries go in the order of their last use, which is their file's time. Two
// kinds are spared:
//
// - A held file of any running job, always.
// - An entry that was used since this job started, unless a held file needs its room. Under a
//   global shuffle, it is as likely to be needed again as the entry that would replace it.
//
// Say the limit is 10 GiB, and the cache has 6 GiB that another running job holds, 2 GiB that
// nobody has used for days, and 2 GiB of this job's fetched bytes. New fetched bytes replace the
// old 2 GiB, and then are no longer kept. A held file of 4 GiB replaces all fetched bytes too. One
// of 5 GiB is refused.
//
// Thread-safe. Members throw Error or std::filesystem::filesystem_error if the folder fails.
class CacheRoom {
 public:
  using Path = std::filesystem::path;

  // `options` has its defaults filled in. The folder is not touched before it is needed.
  explicit CacheRoom(CacheOptions options);

  // Makes an entry of that size, full of zeros, so that others count it while it is being written.
  // False if there is no room, or if another process keeps the folder locked.
  bool create_entry(Shelf shelf, const Path& path, std::int64_t bytes);

  // The rest are for held files and their drafts. Their waits end only by cancellation.

  // Spares that file and its drafts for as long as this object lives.
  void hold(const Path& path, const Cancellation& cancellation);
  // Lengthens a draft to `bytes`. If there is no room, it deletes the draft and returns false.
  bool grow(const Path& draft, std::int64_t bytes, const Cancellation& cancellation);
  void publish(const Path& draft, const Path& path, const Cancellation& cancellation);
  // Whose leases keep a file from being removed.
  enum class Spare : std::uint8_t { nobodys, other_jobs, all_jobs };
  void remove(const Path& path, Spare spare, const Cancellation& cancellation);
  // Removes the folders of held files, unless a job holds something in them.
  void remove_folders(const std::vector<Path>& folders, const Cancellation& cancellation);

  // Why `grow` last failed, for a message.
  std::string describe_shortage();

 private:
  using Time = std::filesystem::file_time_type;

  struct Entry {
    Time used;
    Path path;
  };

  Tally take_turn(const Cancellation& cancellation) const;
  // Counts `bytes` more on the shelf, if room can be found for them.
  bool reserve(Tally& tally, Shelf shelf, std::int64_t bytes);
  void settle_limits(const Tally& tally);
  // Counts the files anew, and notes those that no job holds.
  void survey(Tally& tally);
  // Until `bytes` more fit on `shelf` and within `limit`, or nothing older than `before` is left.
  void evict(Tally& tally, Shelf shelf, std::int64_t bytes, std::int64_t limit, Time before);
  std::int64_t limit_of(Shelf shelf) const;

  CacheOptions options_;
  Time opened_;

  std::mutex mutex_;
  Leases leases_;
  std::optional<std::int64_t> limit_bytes_;  // Unset until the folder is first written.
  std::int64_t tidy_bytes_ = 0;              // Above this, unused entries go.
  // What could go, oldest last. Unset until the first survey.
  std::optional<ByShelf<std::vector<Entry>>> unheld_;
  std::int64_t held_by_others_bytes_ = 0;  // At the last survey.
  bool was_locked_out_ = false;  // The last entry gave up waiting, so the next need not wait.
};

}  // namespace headrace
