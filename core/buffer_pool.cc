#include "core/buffer_pool.h"

#include <fmt/format.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

#include "core/error.h"

namespace headrace {
namespace {

constexpr std::int64_t kAlignment = 64;
constexpr std::int64_t kHugePageBytes = 2 << 20;
constexpr std::int64_t kIdleAllowanceBytes = 32 << 20;

struct Free {
  void operator()(std::byte* memory) const { std::free(memory); }
};

struct Block {
  std::unique_ptr<std::byte, Free> memory;
  std::int64_t capacity = 0;
};

// Four classes per doubling, so at most a fifth of a block is wasted.
std::int64_t size_class(std::int64_t bytes) {
  const auto power = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)));
  const std::int64_t grain = std::max(kAlignment, power / 4);
  return std::max(kAlignment, (bytes + grain - 1) / grain * grain);
}

Block allocate(std::int64_t capacity) {
  const bool huge = capacity >= 4 * kHugePageBytes;
  void* memory = std::aligned_alloc(huge ? kHugePageBytes : kAlignment, capacity);
  if (memory == nullptr) throw Error(fmt::format("out of memory for {} bytes", capacity));
  if (huge) madvise(memory, capacity, MADV_HUGEPAGE);  // Only a hint: spares TLB misses.
  return {std::unique_ptr<std::byte, Free>(static_cast<std::byte*>(memory)), capacity};
}

}  // namespace

class BufferPool::Shelves {
 public:
  Block take(std::int64_t capacity) {
    const std::scoped_lock lock(mutex_);
    Block block = take_idle(capacity);
    if (block.memory) {
      ++stats_.reuses;
    } else {
      drop_surplus();
      block = allocate(capacity);
      ++stats_.allocations;
    }
    stats_.bytes_in_use += block.capacity;
    stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
    return block;
  }

  void put_back(Block block) {
    const std::scoped_lock lock(mutex_);
    stats_.bytes_in_use -= block.capacity;
    stats_.bytes_idle += block.capacity;
    idle_[block.capacity].push_back(std::move(block));
  }

  Stats stats() {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  // Neighbouring classes stand in for each other, or each would keep its own high-water mark.
  Block take_idle(std::int64_t capacity) {
    for (auto shelf = idle_.lower_bound(capacity);
         shelf != idle_.end() && shelf->first <= 2 * capacity; ++shelf) {
      if (!shelf->second.empty()) return pop(shelf->second);
    }
    return {};
  }

  // Sizes that are no longer asked for must not pile up.
  void drop_surplus() {
    const std::int64_t allowed = stats_.peak_bytes_in_use + kIdleAllowanceBytes;
    for (auto& [capacity, shelf] : idle_) {
      while (!shelf.empty() && stats_.bytes_idle > allowed) pop(shelf);
    }
  }

  Block pop(std::vector<Block>& shelf) {
    Block block = std::move(shelf.back());
    shelf.pop_back();
    stats_.bytes_idle -= block.capacity;
    return block;
  }

  std::mutex mutex_;
  std::map<std::int64_t, std::vector<Block>> idle_;
  Stats stats_;
};

BufferPool::BufferPool() : shelves_(std::make_shared<Shelves>()) {}

Buffer BufferPool::take(std::int64_t bytes) {
  // Under AddressSanitizer only the bytes asked for are usable, and only during the lease.
  class Lease {
   public:
    Lease(const std::shared_ptr<Shelves>& home, std::int64_t bytes)
        : home_(home), block_(home->take(size_class(bytes))) {
      ASAN_POISON_MEMORY_REGION(data(), block_.capacity);
      ASAN_UNPOISON_MEMORY_REGION(data(), bytes);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      ASAN_POISON_MEMORY_REGION(data(), block_.capacity);
      if (const auto home = home_.lock()) home->put_back(std::move(block_));
    }
    std::byte* data() const { return block_.memory.get(); }

   private:
    std::weak_ptr<Shelves> home_;
    Block block_;
  };
  const auto lease = std::make_shared<Lease>(shelves_, bytes);
  return {lease, lease->data()};
}

BufferPool::Stats BufferPool::stats() const { return shelves_->stats(); }

}  // namespace headrace
