#include "formats/jpeg/index_cache.h"

#include <algorithm>
#include <future>

#include "formats/jpeg/stored_crop_index.h"

namespace headrace {
namespace {

std::int64_t bytes_of(const jpeg::CropIndex& index) {
  constexpr std::int64_t kBookkeepingBytes = 256;
  return static_cast<std::int64_t>(std::span(index).size_bytes()) + kBookkeepingBytes;
}

}  // namespace

std::int64_t CropIndexMemory::now() const {
  const std::scoped_lock lock(mutex_);
  return clock_;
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
  if (!disk || !disk->keeps(Shelf::crop_indexes)) return;
  disk_ = std::move(disk);
  writer_.emplace(1);
  writer_->forgo_preemption();
}

CropIndexCache::~CropIndexCache() {
  if (!writer_) return;
  std::promise<void> drained;
  writer_->submit({.run = [](std::size_t) {}, .done = [&] { drained.set_value(); }});
  drained.get_future().wait();
  writer_->stop();
}

void CropIndexCache::expect_files(std::int64_t count) {
  // A thirtieth of a small index, and of a block of the disk.
  constexpr std::int64_t kLeastBytesInMemory = 32;
  constexpr std::int64_t kLeastBytesOnDisk = 128;
  if (count > memory_->limit_bytes() / kLeastBytesInMemory)
    memory_ = std::make_shared<CropIndexMemory>(0);
  if (disk_ && count > disk_->options().crop_index_bytes.value_or(0) / kLeastBytesOnDisk)
    disk_ = nullptr;
}

SharedCropIndex CropIndexCache::find(const std::string& hash) {
  if (SharedCropIndex index = memory_->find(hash); index || !disk_) return index;
  const auto stored = disk_->find<StoredCropIndex>(Shelf::crop_indexes, cache_name(hash));
  if (!stored || stored->file_hash != hash || stored->marks.size() % sizeof(jpeg::Mark) != 0)
    return nullptr;
  const auto* marks = reinterpret_cast<const jpeg::Mark*>(stored->marks.data());
  const std::size_t count = stored->marks.size() / sizeof(jpeg::Mark);
  auto index = std::make_shared<const jpeg::CropIndex>(marks, marks + count);
  memory_->keep(hash, index, opened_);
  return index;
}

bool CropIndexCache::keep(const std::string& hash, const SharedCropIndex& index) {
  const bool is_in_memory = memory_->keep(hash, index, opened_);
  return (disk_ && store_later(hash, index)) || is_in_memory;
}

// All processes take turns to add to the cache, so a machine with many cores builds indexes faster
// than it can store them. Waiting for a turn would cost more than building the index again. So one
// thread stores as many as it can, and the rest are left to whoever meets the file next.
bool CropIndexCache::store_later(const std::string& hash, const SharedCropIndex& index) {
  constexpr std::int64_t kMostWaitingBytes = 4 << 20;
  constexpr std::int64_t kBlockBytes = 4096;  // So that tiny indexes do not make the queue long.
  if (waiting_bytes_ >= kMostWaitingBytes) return false;
  const auto marks = std::as_bytes(std::span(*index));
  const std::int64_t bytes = std::max(std::ssize(marks), kBlockBytes);
  waiting_bytes_ += bytes;
  const auto store = [this, hash, index, marks](std::size_t) {
    try {
      disk_->store(
          Shelf::crop_indexes, cache_name(hash),
          StoredCropIndex{hash, {reinterpret_cast<const char*>(marks.data()), marks.size()}});
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is only a cache.
    }
  };
  writer_->submit({.run = store, .done = [this, bytes] { waiting_bytes_ -= bytes; }});
  return true;
}

}  // namespace headrace
