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
  // Rises with every use.
  std::int64_t now() const;

  // Returns whether it was called for this file before. Rarely, a new file passes for a known one.
  bool note_visit(std::span<const std::uint8_t> file);

  SharedCropIndex find(const std::string& hash);
  // Only entries last used before `spared_since` make room: under a global shuffle, an entry of the
  // running job is as likely to be needed as the new one. Returns false if there is no room.
  bool keep(const std::string& hash, SharedCropIndex index, std::int64_t spared_since);

 private:
  struct Entry {
    std::string hash;
    SharedCropIndex index;
    std::int64_t used;
  };

  std::int64_t limit_bytes_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // The longest unused first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_hash_;
  std::vector<bool> visited_;  // By hash. Empty until the first visit.
  std::int64_t bytes_ = 0;
  std::int64_t clock_ = 0;
};

// One job's way to the indexes in memory and on disk. Thread-safe.
class CropIndexCache {
 public:
  // It uses `disk` if that keeps crop indexes.
  explicit CropIndexCache(std::shared_ptr<CropIndexMemory> memory,
                          std::shared_ptr<DiskCache> disk = nullptr);

  // Call it once for each visit to a file. Returns whether an index is likely to be used again.
  bool is_worth_building(std::span<const std::uint8_t> file, std::int64_t epoch);
  // False if `cut` can give nothing, whatever the file.
  bool may_cut(bool builds) const;
  // The cuttable `region` of `file` as a JPEG of its own, if the file has an index, or if `options`
  // ask for one and there is room. It counts `crop_indexes_built` and `crops_spliced`.
  std::optional<JpegCutout> cut(std::span<const std::uint8_t> file, const jpeg::Layout& layout,
                                Region region, const DecodeOptions& options, BufferPool& pool);

 private:
  SharedCropIndex load(const std::string& hash);
  SharedCropIndex build(const std::string& hash, const jpeg::Layout& layout, BufferPool& pool);

  std::shared_ptr<CropIndexMemory> memory_;
  std::int64_t opened_;
  std::shared_ptr<DiskCache> disk_;    // May be null.
  std::atomic<bool> is_full_ = false;  // An index that is not kept costs more than it saves.
};

}  // namespace headrace
