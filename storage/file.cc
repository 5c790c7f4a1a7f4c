#include "storage/file.h"

#include <array>
#include <exception>
#include <memory>
#include <mutex>

namespace headrace {
namespace {

class Countdown {
 public:
  Countdown(std::size_t count, ReadReady at_zero) : count_(count), at_zero_(std::move(at_zero)) {}

  void tick() {
    std::unique_lock lock(mutex_);
    if (--count_ > 0) return;
    lock.unlock();
    at_zero_();
  }

 private:
  std::mutex mutex_;
  std::size_t count_;
  ReadReady at_zero_;
};

}  // namespace

FinishRead start_together(const std::vector<StartRead>& reads, ReadReady ready) {
  // One more for this loop, so that no reads at all are ready too.
  const auto countdown = std::make_shared<Countdown>(reads.size() + 1, std::move(ready));
  std::vector<FinishRead> finishes;
  finishes.reserve(reads.size());
  for (const StartRead& start : reads) {
    try {
      finishes.push_back(start([countdown] { countdown->tick(); }));
    } catch (...) {
      finishes.emplace_back([error = std::current_exception()] { std::rethrow_exception(error); });
      countdown->tick();
    }
  }
  countdown->tick();
  return [finishes = std::move(finishes)] {
    std::exception_ptr first;
    for (const FinishRead& finish : finishes) {
      try {
        finish();
      } catch (...) {
        if (!first) first = std::current_exception();
      }
    }
    if (first) std::rethrow_exception(first);
  };
}

void File::read_at(std::int64_t offset, std::span<std::byte> destination) const {
  read(std::array{FileRange{offset, destination}});
}

FinishRead File::start_read(std::vector<FileRange> ranges, const ReadReady& ready) const {
  FinishRead finish = [this, ranges = std::move(ranges)] { read(ranges); };
  ready();
  return finish;
}

}  // namespace headrace
