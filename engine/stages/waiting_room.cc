#include "engine/stages/waiting_room.h"

#include <numeric>

namespace headrace {

WaitingRoom::WaitingRoom(int threads, int seats)
    : seat_count_(seats), free_seats_(seats), threads_(threads) {
  std::iota(free_seats_.rbegin(), free_seats_.rend(), 0);
  threads_.forgo_preemption();
}

void WaitingRoom::give_seat(int seat, std::function<void(int)> start) {
  threads_.submit(
      {.run = [seat, start = std::move(start)](std::size_t) { start(seat); }, .done = [] {}});
}

void WaitingRoom::enter(const void* owner, std::int64_t order,
                        std::function<void(int seat)> start) {
  const std::scoped_lock lock(mutex_);
  if (is_stopped_) return;
  if (free_seats_.empty()) {
    queues_[owner].emplace(order, std::move(start));
    return;
  }
  give_seat(free_seats_.back(), std::move(start));
  free_seats_.pop_back();
}

// Under the lock, so that `stop` cannot return while a foreign thread is still inside the pool.
void WaitingRoom::resume(std::function<void()> rest) {
  const std::scoped_lock lock(mutex_);
  threads_.submit({.run = [rest = std::move(rest)](std::size_t) { rest(); }, .done = [] {}});
}

void WaitingRoom::leave(int seat) {
  const std::scoped_lock lock(mutex_);
  if (!queues_.empty()) {
    auto next = queues_.upper_bound(last_owner_);
    if (next == queues_.end()) next = queues_.begin();
    auto& [owner, queue] = *next;
    last_owner_ = owner;
    give_seat(seat, std::move(queue.extract(queue.begin()).mapped()));
    if (queue.empty()) queues_.erase(next);
    return;
  }
  free_seats_.push_back(seat);
  if (free_seats_.size() == seat_count_) emptied_.notify_all();
}

void WaitingRoom::stop() {
  Queues dropped;  // They may hold a job, so they go after the lock.
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  dropped.swap(queues_);
  emptied_.wait(lock, [this] { return free_seats_.size() == seat_count_; });
  lock.unlock();
  threads_.stop();
}

}  // namespace headrace
