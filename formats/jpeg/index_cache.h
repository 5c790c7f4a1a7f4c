#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/jpeg/crop_index.h"
#include "storage/cache/disk_cache.h"

namespace headrace {

using SharedCropIndex = std::shared_ptr<const jpeg::CropIndex>;

// The crop indexes that all jobs of a runtime share, by the hash of their file. Thread-safe.
class CropIndexMemory {
 public:
  explicit CropIndexMemory(std::int64_t limit_bytes) : limit_bytes_(limit_bytes) {}

  bool is_off() const { return limit_bytes_ == 0; }
  bool is_empty() const;
  // A counter that rises each time an entry is used or added. `keep` takes it as a time.
  std::int64_t now() const;

  // Notes a visit to `file`, and returns whether it had one before. Rarely, a new file is taken for
  // a known one.
  bool note_visit(std::span<const std::uint8_t> file);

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
  std::vector<bool> visited_;  // A bit for each hash value. It is empty until the first visit.
  std::int64_t bytes_ = 0;
  std::int64_t clock_ = 0;
};

// One job's access to the indexes in memory and on disk. Thread-safe.
class CropIndexCache {
 public:
  // `disk` is used only if it is set up to keep crop indexes.
  explicit CropIndexCache(std::shared_ptr<CropIndexMemory> memory,
                          std::shared_ptr<DiskCache> disk = nullptr);

  // Call it once for each visit to a file. Returns whether an index is likely to be used again.
  bool is_worth_building(std::span<const std::uint8_t> file, std::int64_t epoch);
  // False if `cut` would return nothing for every file, so that the caller can skip its
  // preparations. `builds` says whether `cut` would be asked to build an index.
  bool may_cut(bool builds) const;
  // Returns the cutout of `region`, which `cuttable_region` gave. If the file has no index, it
  // builds one if `options` ask for that and there is room, and otherwise returns nothing. It adds
  // to the counters `crop_indexes_built` and `crops_spliced`.
  std::optional<JpegCutout> cut(std::span<const std::uint8_t> file, const jpeg::Layout& layout,
                                Region region, const DecodeOptions& options, BufferPool& pool);

 private:
  SharedCropIndex load(const std::string& hash);
  SharedCropIndex build(const std::string& hash, const jpeg::Layout& layout, BufferPool& pool);

  std::shared_ptr<CropIndexMemory> memory_;
  std::int64_t opened_;
  std::shared_ptr<DiskCache> disk_;  // May be null.
  // Set once an index could not be kept. No more are built then, since an index that is used only
  // once costs more than it saves.
  std::atomic<bool> is_full_ = false;
};

}  // namespace headrace
