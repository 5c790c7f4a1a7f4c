#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "core/system/compute_pool.h"
#include "formats/jpeg/crop_index.h"
#include "storage/cache/disk_cache.h"

namespace headrace {

using SharedCropIndex = std::shared_ptr<const jpeg::CropIndex>;

// The crop indexes that all jobs of a runtime share, by the hash of their file. Thread-safe.
class CropIndexMemory {
 public:
  explicit CropIndexMemory(std::int64_t limit_bytes) : limit_bytes_(limit_bytes) {}

  bool is_off() const { return limit_bytes_ == 0; }
  std::int64_t limit_bytes() const { return limit_bytes_; }
  // A counter that rises each time an entry is used or added. `keep` takes it as a time.
  std::int64_t now() const;

  SharedCropIndex find(const std::string& hash);
  // Adds an index, and returns false if there is no room. It evicts only entries that were last
  // used before the time `spared_since`, which is when the caller's job started. Under a global
  // shuffle, an entry of the running job is as likely to be needed as the new one, so replacing it
  // gains nothing.
  bool keep(const std::string& hash, SharedCropIndex index, std::int64_t spared_since);

 private:
  struct Entry {
    std::string hash;
    SharedCropIndex index;
    std::int64_t used;
  };

  std::int64_t limit_bytes_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // The least recently used comes first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_hash_;
  std::int64_t bytes_ = 0;
  std::int64_t clock_ = 0;
};

// One job's access to the indexes in memory and on disk. Thread-safe.
class CropIndexCache {
 public:
  // `disk` is used only if it is set up to keep crop indexes.
  explicit CropIndexCache(std::shared_ptr<CropIndexMemory> memory,
                          std::shared_ptr<DiskCache> disk = nullptr);
  ~CropIndexCache();  // Waits until what `keep` took is on the disk.

  // Call it before the first sample. Room that could hold the indexes of only a small share of that
  // many files would fill for nothing, so it is not used.
  void expect_files(std::int64_t count);

  bool is_off() const { return memory_->is_off() && !disk_; }
  // Null if the file with that hash has no index.
  SharedCropIndex find(const std::string& hash);
  // False if there is no room for it. It never waits for the disk.
  bool keep(const std::string& hash, const SharedCropIndex& index);

 private:
  bool store_later(const std::string& hash, const SharedCropIndex& index);

  std::shared_ptr<CropIndexMemory> memory_;
  std::int64_t opened_;
  std::shared_ptr<DiskCache> disk_;  // May be null.
  std::atomic<std::int64_t> waiting_bytes_ = 0;
  std::optional<ComputePool> writer_;  // Only with a disk.
};

}  // namespace headrace
