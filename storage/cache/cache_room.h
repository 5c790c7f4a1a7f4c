#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "storage/cache/lease.h"
#include "storage/cache/shelf.h"
#include "storage/cache_options.h"

namespace headrace {

// Keeps a cache folder within its limits, for one job. Threads and processes take turns by the lock
// on a tally file, which holds the bytes on each shelf, so that adding an entry lists no folder.
//
// When room is short, entries go in the order of their last use, which is their file's time. Two
// kinds are spared:
//
// - A held file of any running job, always.
// - An entry that was used since this job started, unless a held file needs its room. Under a
// global
//   shuffle, it is as likely to be needed again as the entry that would replace it.
//
// Say the limit is 10 GiB, and the cache has 6 GiB that another running job holds, 2 GiB that
// nobody has used for days, and 2 GiB of this job's fetched bytes. New fetched bytes replace the
// old 2 GiB, and then are no longer kept. A held file of 4 GiB replaces all fetched bytes too. One
// of 5 GiB is refused.
//
// Thread-safe. Members throw Error or std::filesystem::filesystem_error if the folder fails.
class CacheRoom {
 public:
  // `options` has its defaults filled in. The folder is not touched before it is needed.
  explicit CacheRoom(CacheOptions options);

  // Finds room for `bytes` more on a shelf, in place of the file `replaced` if that is given. Then
  // it calls `take`, before any other process can count the files. False if there is no room.
  bool reserve(Shelf shelf, std::int64_t bytes, const std::filesystem::path& replaced,
               const std::function<void()>& take);

  // The rest are for held files.
  void remove_unless_held(const std::vector<std::filesystem::path>& paths);
  // Removes a held file or its draft, which the caller knows to be of no use.
  void discard(const std::filesystem::path& path);
  // Renames a draft.
  void replace(const std::filesystem::path& draft, const std::filesystem::path& path);
  // Spares the held file of that path, and its drafts, for as long as this object lives.
  void hold(const std::filesystem::path& path);
  // Why the last held file was refused, for a message.
  std::string describe_shortage();

 private:
  class Tally;

  struct Entry {
    std::filesystem::file_time_type used;
    std::filesystem::path path;
  };

  void settle_limits(const Tally& tally);
  // Counts the files anew, and notes those that could go.
  void survey(Tally& tally, std::filesystem::file_time_type unused_since);
  // Until `bytes` more fit on `shelf` and within `limit`, or nothing more may go.
  void evict(Tally& tally, Shelf shelf, std::int64_t bytes, std::int64_t limit,
             std::filesystem::file_time_type unused_since);
  std::int64_t limit_of(Shelf shelf) const;

  CacheOptions options_;
  std::filesystem::file_time_type opened_;

  std::mutex mutex_;
  std::optional<Lease> lease_;
  std::optional<std::int64_t> limit_bytes_;  // Unset until the folder is first written.
  std::int64_t tidy_bytes_ = 0;              // Above this, unused entries go.
  // Oldest last. Unset until room is first short.
  std::optional<ByShelf<std::vector<Entry>>> unused_;
  std::int64_t held_by_others_bytes_ = 0;  // At the last survey.
};

}  // namespace headrace
