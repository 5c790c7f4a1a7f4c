#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace headrace::cli {

// Turns SIGINT and SIGTERM into a request to stop. If this object still lives half a second later,
// as when a read hangs, it ends the process. Make it before any other thread, so that they all
// inherit its signal mask.
class InterruptWatch {
 public:
  InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();

  // Calls `stop` on an interrupt, even an earlier one, for as long as this object lives.
  class Subscription {
   public:
    Subscription(InterruptWatch& watch, std::function<void()> stop) : watch_(watch) {
      watch_.set_stop(std::move(stop));
    }
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription() { watch_.set_stop(nullptr); }

   private:
    InterruptWatch& watch_;
  };

  // As shells report it: 128 plus the signal, or 0 if there was none.
  int exit_status() const { return exit_status_; }

 private:
  void set_stop(std::function<void()> stop);
  void watch();

  std::mutex mutex_;
  std::condition_variable finished_changed_;
  bool finished_ = false;
  std::function<void()> stop_;
  std::atomic<int> exit_status_ = 0;
  std::thread thread_;
};

}  // namespace headrace::cli
