#include "core/buffer_pool.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "core/error.h"
#include "core/system/memory_budget.h"

namespace headrace {
namespace {

constexpr std::int64_t kAlignment = 64;
constexpr std::int64_t kIdleAllowanceBytes = 32 << 20;
// Size classes are never further apart than this, so rounding up adds little to a very large
// sample.
constexpr std::int64_t kCoarsestGrainBytes = 8 << 20;

struct Free {
  std::shared_ptr<Memory> source;
  void operator()(std::byte* memory) const { source->free(memory); }
};

struct Block {
  std::unique_ptr<std::byte, Free> memory;
  std::int64_t capacity = 0;

  void restrict_use(std::int64_t used) const {
    memory.get_deleter().source->restrict_use(memory.get(), capacity, used);
  }
};

// Goes up by one in each forked child, counting from the first call. A buffer compares it to notice
// that it is being freed in a child of the process that allocated it.
int fork_depth() {
  static int depth = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++depth; });
  return depth;
}

// At least four classes per doubling, so at most a fifth of a block is wasted.
std::int64_t size_class(std::int64_t bytes) {
  const auto power = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)));
  const std::int64_t grain = std::clamp(power / 4, kAlignment, kCoarsestGrainBytes);
  return std::max(kAlignment, (bytes + grain - 1) / grain * grain);
}

}  // namespace

class BufferPool::Shelves {
 public:
  explicit Shelves(std::shared_ptr<Memory> memory) : memory_(std::move(memory)) {}

  Block take(std::int64_t capacity) {
    const std::scoped_lock lock(mutex_);
    Block block = take_idle(capacity);
    if (block.memory) {
      ++stats_.reuses;
    } else {
      block = allocate(capacity);
      ++stats_.allocations;
    }
    count_in_use(block.capacity);
    return block;
  }

  void reserve(std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    drop_idle_above(idle_allowed_beside(bytes));
    count_in_use(bytes);
  }

  void release(std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    count_in_use(-bytes);
  }

  void limit_footprint(std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    footprint_limit_ = bytes;
  }

  void put_back(Block block) {
    const std::scoped_lock lock(mutex_);
    stats_.bytes_in_use -= block.capacity;
    stats_.bytes_idle += block.capacity;
    idle_[block.capacity].push_back(std::move(block));
  }

  void free_idle() {
    const std::scoped_lock lock(mutex_);
    drop_idle_above(0);
  }

  Stats stats() {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  void count_in_use(std::int64_t bytes) {
    stats_.bytes_in_use += bytes;
    stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
  }

  // How many idle bytes may stay when `new_bytes` more come into use. Without this bound, buffers
  // of sizes that are no longer asked for would pile up.
  std::int64_t idle_allowed_beside(std::int64_t new_bytes) const {
    const std::int64_t peak = stats_.peak_bytes_in_use;
    const std::int64_t room = std::max(footprint_limit_, peak) - stats_.bytes_in_use - new_bytes;
    return std::clamp<std::int64_t>(room, 0, peak) + kIdleAllowanceBytes;
  }

  // Also takes a block of a somewhat larger class. Otherwise every class would keep as many blocks
  // as it ever needed at once, although the classes peak at different times.
  Block take_idle(std::int64_t capacity) {
    const std::int64_t largest = capacity + std::min(capacity, 2 * kCoarsestGrainBytes);
    for (auto shelf = idle_.lower_bound(capacity); shelf != idle_.end() && shelf->first <= largest;
         ++shelf) {
      if (!shelf->second.empty()) return pop(shelf->second);
    }
    return {};
  }

  Block allocate(std::int64_t capacity) {
    // If the first try fails, all idle buffers are freed for a second.
    for (const std::int64_t idle_allowed : {idle_allowed_beside(capacity), std::int64_t{0}}) {
      drop_idle_above(idle_allowed);
      if (std::byte* block = memory_->allocate(capacity)) return {{block, Free{memory_}}, capacity};
    }
    throw MachineError(
        fmt::format("out of {}: {} bytes were needed, and this job holds {}; lower the batch size "
                    "or the memory budget",
                    memory_->name(), capacity, stats_.bytes_in_use));
  }

  void drop_idle_above(std::int64_t allowed) {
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

  std::shared_ptr<Memory> memory_;
  std::mutex mutex_;
  std::map<std::int64_t, std::vector<Block>> idle_;
  Stats stats_;
  std::int64_t footprint_limit_ = INT64_MAX;
};

BufferPool::BufferPool(std::shared_ptr<Memory> memory)
    : device_(memory->device()), shelves_(std::make_shared<Shelves>(std::move(memory))) {}

Buffer BufferPool::take(std::int64_t bytes) {
  class Lease {
   public:
    Lease(const std::shared_ptr<Shelves>& home, std::int64_t bytes, Device device)
        : charge_(device == Device::cpu ? size_class(bytes) : 0),
          home_(home),
          block_(home->take(size_class(bytes))) {
      charge_.raise_to(block_.capacity);
      block_.restrict_use(bytes);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      block_.restrict_use(0);
      if (fork_depth_ != fork_depth()) {
        // This is a forked child, so the block is leaked on purpose. A thread that exists only in
        // the parent may have held the pool's lock or the GPU driver's, which would never be
        // released here.
        std::ignore = block_.memory.release();
        charge_.abandon();
      } else if (const auto home = home_.lock()) {
        home->put_back(std::move(block_));
      }
    }
    std::byte* data() const { return block_.memory.get(); }

   private:
    // Declared first, so that the budget is charged before the block is taken, and refunded only
    // after it is returned.
    MemoryCharge charge_;
    std::weak_ptr<Shelves> home_;
    Block block_;
    int fork_depth_ = fork_depth();
  };
  const auto lease = std::make_shared<Lease>(shelves_, bytes, device_);
  return {lease, lease->data()};
}

std::shared_ptr<void> BufferPool::reserve(std::int64_t bytes) {
  class Reservation {
   public:
    Reservation(std::shared_ptr<Shelves> home, std::int64_t bytes)
        : charge_(bytes), home_(std::move(home)), bytes_(bytes) {
      home_->reserve(bytes_);
    }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation() { home_->release(bytes_); }

   private:
    MemoryCharge charge_;
    std::shared_ptr<Shelves> home_;
    std::int64_t bytes_;
  };
  return std::make_shared<Reservation>(shelves_, bytes);
}

void BufferPool::limit_footprint(std::int64_t bytes) { shelves_->limit_footprint(bytes); }

void BufferPool::free_idle() { shelves_->free_idle(); }

BufferPool::Stats BufferPool::stats() const { return shelves_->stats(); }

}  // namespace headrace
