#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "storage/cache/cache_room.h"
#include "storage/cache/shelf.h"
#include "storage/cache_options.h"

namespace headrace {

// A file name that stands for `key`.
std::string cache_name(std::string_view key);

// One job's way into the folder where Headrace keeps what it can make again. Processes share that
// folder, and CacheRoom keeps it bounded. Nothing in it is trusted, since a file may be half
// written or damaged. It holds two sorts of thing:
//
// - Entries, which only save time. Their type's `serialize` and `parse` put a checksum around them.
// - Held files, without which a job cannot run. See held_file.h.
//
// Thread-safe.
class DiskCache {
 public:
  // Throws Error if a variable of the environment is no number.
  explicit DiskCache(const CacheOptions& options);

  // False if the options give that shelf no room.
  bool keeps(Shelf shelf) const;
  const CacheOptions& options() const { return options_; }

  // `name` starts with a `cache_name`. Nothing if the entry is missing or damaged.
  template <typename Entry>
  std::optional<Entry> find(Shelf shelf, const std::string& name) const {
    return Entry::parse(read(shelf, name));
  }
  // Makes an entry that will be needed soon count as just used, so that it is spared. False if it
  // is not there.
  bool note_use(Shelf shelf, const std::string& name) const;
  // False if there is no room. It logs the first failure, and then stores no more.
  template <typename Entry>
  bool store(Shelf shelf, const std::string& name, const Entry& entry) {
    return write(shelf, name, entry.serialize());
  }
  // For an entry that is read in parts, each with a checksum of its own. Empty if it is not there.
  bool write(Shelf shelf, const std::string& name, std::string_view bytes);
  std::string read_part(Shelf shelf, const std::string& name, std::int64_t offset,
                        std::int64_t size) const;

  // Keeps other threads and processes from making the same entry, until the result is destroyed.
  // Null if another has the claim, unless it `waits`. Where the folder has no locks, all get it.
  std::shared_ptr<void> claim(const std::string& name, bool waits,
                              const Cancellation& cancellation) const;

  // Of the held files that have been filled through this object.
  std::int64_t held_bytes() const { return held_bytes_; }

 private:
  friend class HeldFile;

  // Throws MachineError if nothing names a folder.
  std::filesystem::path path_of(Shelf shelf, const std::string& name) const;
  std::string read(Shelf shelf, const std::string& name) const;

  CacheOptions options_;
  CacheRoom room_;
  std::atomic<bool> has_failed_ = false;
  std::atomic<std::int64_t> held_bytes_ = 0;
  std::once_flag sweeps_orphans_;
};

}  // namespace headrace
