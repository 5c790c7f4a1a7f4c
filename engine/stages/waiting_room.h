#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include <map>
#include "core/system/compute_pool.h"

namespace headrace {

// Where samples wait for a server without holding a thread. It has a fixed number of seats, which
// bounds the memory that downloads take before the budget hears of them, and a few threads of its
// own. On the compute threads, a later step's requests would queue behind all earlier decoding.
//
// A sample calls `enter`, then `resume` unless it has nothing to wait for, and then `leave`.
// Thread-safe.
class WaitingRoom {
 public:
  // Throws MachineError if the threads cannot start.
  WaitingRoom(int threads, int seats);
  WaitingRoom(const WaitingRoom&) = delete;
  WaitingRoom& operator=(const WaitingRoom&) = delete;
  ~WaitingRoom() { stop(); }

  // Runs `start` on one of the threads once a seat is free. Owners, which are jobs, take
  // turns, and each one's lowest `order` goes first.
  void enter(const void* owner, std::int64_t order, std::function<void(int seat)> start);
  // Runs `rest` on one of the threads. The caller keeps nothing of it.
  void resume(std::function<void()> rest);
  void leave(int seat);

  // Drops the samples that have no seat, now and later, and waits for the others to leave.
  void stop();

 private:
  using Queues = std::map<const void*, std::multimap<std::int64_t, std::function<void(int)>>>;

  // The caller holds the lock.
  void give_seat(int seat, std::function<void(int)> start);

  std::size_t seat_count_;
  std::mutex mutex_;
  std::condition_variable emptied_;
  std::vector<int> free_seats_;
  Queues queues_;  // None is empty.
  const void* last_owner_ = nullptr;
  bool is_stopped_ = false;
  ComputePool threads_;
};

}  // namespace headrace
