#include "operators/readers/shards/shared_loads.h"

#include <atomic>
#include <condition_variable>
#include <utility>

namespace headrace {

// The first sample that waits for it starts it, and the first that goes on finishes it.
class SharedLoads::Load : public std::enable_shared_from_this<Load> {
 public:
  explicit Load(StartLoad start) : start_(std::move(start)) {}

  Value value() const { return is_loaded_ ? value_ : nullptr; }
  // A bad block stays bad, but the next sample may fare better with a machine's fault.
  bool deserves_retry() const { return deserves_retry_; }

  void wait(ReadReady ready) {
    std::unique_lock lock(mutex_);
    if (awaited_ == 0) {
      lock.unlock();
      return ready();
    }
    waiting_.push_back(std::move(ready));
    const StartLoad start = std::exchange(start_, nullptr);
    lock.unlock();
    if (!start) return;
    try {
      finish_ = start([self = shared_from_this()] { self->arrive(); });
    } catch (...) {
      finish_ = [error = std::current_exception()]() -> Value { std::rethrow_exception(error); };
      arrive();
    }
    arrive();
  }

  void finish() {
    {
      std::unique_lock lock(mutex_);
      arrived_.wait(lock, [this] { return awaited_ == 0; });
    }
    const std::scoped_lock lock(finishing_);
    try {
      if (finish_) value_ = std::exchange(finish_, nullptr)();
    } catch (const std::exception& error) {
      error_ = std::current_exception();
      deserves_retry_ = owner_of(error) != FaultOwner::sample;
    }
    if (error_) std::rethrow_exception(error_);
    is_loaded_ = true;
  }

 private:
  void arrive() {
    std::unique_lock lock(mutex_);
    if (--awaited_ > 0) return;
    const std::vector<ReadReady> waiting = std::exchange(waiting_, {});
    arrived_.notify_all();
    lock.unlock();
    for (const ReadReady& ready : waiting) ready();
  }

  std::mutex mutex_;
  std::condition_variable arrived_;
  int awaited_ = 2;  // The bytes, and the return of the start.
  std::vector<ReadReady> waiting_;
  StartLoad start_;

  std::mutex finishing_;
  std::function<Value()> finish_;
  Value value_;
  std::exception_ptr error_;
  std::atomic<bool> is_loaded_ = false;
  std::atomic<bool> deserves_retry_ = false;
};

std::shared_ptr<SharedLoads::Load> SharedLoads::touch(const Key& key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->load;
}

SharedLoads::Value SharedLoads::find(const Key& key) {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Load> load = touch(key);
  return load ? load->value() : nullptr;
}

void SharedLoads::load(const Key& key, std::int64_t weight, StartLoad start, RecordReads& reads,
                       std::function<void(const Value&)> use) {
  std::list<Entry> evicted;  // Freed once the lock is released.
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Load> load = touch(key);
  if (!load) {
    entries_.push_front({key, weight, nullptr});
    by_key_[key] = entries_.begin();
    for (weight_ += weight; weight_ > capacity_ && entries_.size() > 1;) {
      evicted.splice(evicted.begin(), entries_, std::prev(entries_.end()));
      weight_ -= evicted.front().weight;
      by_key_.erase(evicted.front().key);
    }
  }
  if (!load || load->deserves_retry())
    load = entries_.front().load = std::make_shared<Load>(std::move(start));
  reads.add([load](ReadReady ready) -> FinishRead {
    load->wait(std::move(ready));
    return [load] { load->finish(); };
  });
  reads.then([load, use = std::move(use)] { use(load->value()); });
}

}  // namespace headrace
