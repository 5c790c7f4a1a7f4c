#include "formats/jpeg/index_cache.h"

#include "core/counters.h"
#include "core/hash.h"
#include "formats/jpeg/stored_crop_index.h"

namespace headrace {
namespace {

constexpr std::size_t kVisitBits = 1 << 24;
constexpr std::size_t kTellingBytes = 256;

std::int64_t bytes_of(const jpeg::CropIndex& index) {
  constexpr std::int64_t kBookkeepingBytes = 256;
  return static_cast<std::int64_t>(std::span(index).size_bytes()) + kBookkeepingBytes;
}

}  // namespace

bool CropIndexMemory::is_empty() const {
  const std::scoped_lock lock(mutex_);
  return entries_.empty();
}

std::int64_t CropIndexMemory::now() const {
  const std::scoped_lock lock(mutex_);
  return clock_;
}

bool CropIndexMemory::note_visit(std::span<const std::uint8_t> file) {
  // Mistaking one file for another only builds an index early. So it is enough to tell files apart
  // by their length and their last bytes.
  const std::span end = file.last(std::min(file.size(), kTellingBytes));
  const std::size_t bit =
      (hash64({reinterpret_cast<const char*>(end.data()), end.size()}) + file.size()) % kVisitBits;
  const std::scoped_lock lock(mutex_);
  visited_.resize(kVisitBits);
  const bool is_known = visited_[bit];
  visited_[bit] = true;
  return is_known;
}

SharedCropIndex CropIndexMemory::find(const std::string& hash) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_hash_.find(hash);
  if (found == by_hash_.end()) return nullptr;
  found->second->used = clock_++;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->index;
}

bool CropIndexMemory::keep(const std::string& hash, SharedCropIndex index,
                           std::int64_t spared_since) {
  const std::scoped_lock lock(mutex_);
  const auto drop = [&](std::list<Entry>::iterator entry) {
    bytes_ -= bytes_of(*entry->index);
    by_hash_.erase(entry->hash);
    entries_.erase(entry);
  };
  if (const auto old = by_hash_.find(hash); old != by_hash_.end()) drop(old->second);
  const std::int64_t bytes = bytes_of(*index);
  while (bytes_ + bytes > limit_bytes_) {
    if (entries_.empty() || entries_.front().used >= spared_since) return false;
    drop(entries_.begin());
  }
  bytes_ += bytes;
  entries_.push_back({hash, std::move(index), clock_++});
  by_hash_.emplace(entries_.back().hash, std::prev(entries_.end()));
  return true;
}

CropIndexCache::CropIndexCache(std::shared_ptr<CropIndexMemory> memory,
                               std::shared_ptr<DiskCache> disk)
    : memory_(std::move(memory)), opened_(memory_->now()) {
  if (disk && disk->keeps(Shelf::crop_indexes)) disk_ = std::move(disk);
  is_full_ = memory_->is_off() && !disk_;
}

// An index pays only if its file is read again, and a first visit may be the only one. Among many
// ranks or nodes, a process seldom meets a file twice even in later epochs, so it waits until it
// has. If they share their indexes on disk, any of them can use it, and only the first epoch is
// left out.
bool CropIndexCache::is_worth_building(std::span<const std::uint8_t> file, std::int64_t epoch) {
  const bool recurs = disk_ || (!is_full_ && memory_->note_visit(file));
  return recurs && epoch > 0;
}

bool CropIndexCache::may_cut(bool builds) const {
  return (builds && !is_full_) || disk_ || !memory_->is_empty();
}

std::optional<JpegCutout> CropIndexCache::cut(std::span<const std::uint8_t> file,
                                              const jpeg::Layout& layout, Region region,
                                              const DecodeOptions& options, BufferPool& pool) {
  // Indexes are found by the file's content, so a file that has changed can never get a stale one.
  const std::string hash = Hasher().add_bytes(std::as_bytes(file)).hex();
  SharedCropIndex index = memory_->find(hash);
  if (!index) index = load(hash);
  if (index && index->empty()) return std::nullopt;
  const auto count = [&](const char* counter) {
    if (options.counters != nullptr) options.counters->add(counter);
  };
  std::optional<JpegCutout> cutout;
  if (index) cutout = jpeg::splice(layout, *index, region, pool);
  if (!cutout && options.builds_index && !is_full_) {
    index = build(hash, layout, pool);
    count("crop_indexes_built");
    cutout = jpeg::splice(layout, *index, region, pool);
  }
  if (cutout) count("crops_spliced");
  return cutout;
}

SharedCropIndex CropIndexCache::load(const std::string& hash) {
  if (!disk_) return nullptr;
  const auto stored = disk_->find<StoredCropIndex>(Shelf::crop_indexes, cache_name(hash));
  if (!stored || stored->file_hash != hash || stored->marks.size() % sizeof(jpeg::Mark) != 0)
    return nullptr;
  const auto* marks = reinterpret_cast<const jpeg::Mark*>(stored->marks.data());
  const std::size_t count = stored->marks.size() / sizeof(jpeg::Mark);
  auto index = std::make_shared<const jpeg::CropIndex>(marks, marks + count);
  memory_->keep(hash, index, opened_);
  return index;
}

SharedCropIndex CropIndexCache::build(const std::string& hash, const jpeg::Layout& layout,
                                      BufferPool& pool) {
  auto index = std::make_shared<const jpeg::CropIndex>(jpeg::build_index(layout, pool));
  bool is_kept = memory_->keep(hash, index, opened_);
  if (disk_) {
    const auto* marks = reinterpret_cast<const char*>(index->data());
    const StoredCropIndex stored{hash, {marks, marks + std::span(*index).size_bytes()}};
    is_kept = disk_->store(Shelf::crop_indexes, cache_name(hash), stored) || is_kept;
  }
  if (!is_kept) is_full_ = true;
  return index;
}

}  // namespace headrace
