#include "engine/workers.h"

#include <algorithm>

#include "core/error.h"
#include "core/system/machine.h"
#include "formats/jpeg/index_cache.h"

namespace headrace {
namespace {

// The hard limit if the user sets no budget. The scheduler then keeps an ordinary job far below it.
// It leaves each thread room for a large photo, and most of the machine to the training program.
std::int64_t default_memory_limit(int threads) {
  constexpr std::int64_t kBytesPerThread = 256 << 20;
  return std::min(kBytesPerThread * std::max(threads, 8), available_memory_bytes() / 4);
}

// A thread decodes 2,000 to 4,000 photos a second, so these hide at least 15 ms of a disk's latency
// and 30 ms of a server's. A read from a disk costs a thread, so those are fewer.
int reads_at_once(int threads) { return std::min(64 * threads, 512); }
int fetches_at_once(int threads) { return std::min(128 * threads, 512); }

}  // namespace

Workers::Workers(int threads, std::optional<std::int64_t> memory_budget_bytes,
                 const CacheOptions& cache)
    : crop_indexes(
          std::make_shared<CropIndexMemory>(cache.with_defaults().crop_index_memory_bytes.value())),
      budget(memory_budget_bytes.value_or(default_memory_limit(threads)), available_memory_bytes()),
      compute(threads),
      threads_(threads) {
  buffers.limit_footprint(budget.limit_bytes());
}

ComputePool& Workers::sleeping() {
  const std::scoped_lock lock(mutex_);
  if (is_stopped_) throw Error("the job was cancelled");
  if (!sleeping_) sleeping_.emplace(reads_at_once(threads_)).forgo_preemption();
  return *sleeping_;
}

WaitingRoom& Workers::waiting_room() {
  const std::scoped_lock lock(mutex_);
  if (is_stopped_) throw Error("the job was cancelled");
  // The room's threads can block on the disk cache, so it gets more than there are compute threads.
  if (!waiting_room_)
    waiting_room_.emplace(std::clamp(2 * threads_, 4, 32), fetches_at_once(threads_));
  return *waiting_room_;
}

void Workers::stop() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopped_ = true;
  }
  budget.stop();
  compute.stop();
  if (sleeping_) sleeping_->stop();
  if (waiting_room_) waiting_room_->stop();
}

}  // namespace headrace
