#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "core/file.h"

namespace headrace {

// A thread that drives many of libcurl's transfers, which share its connections and certificates.
class TransferLoop {
 public:
  static constexpr int kMostTransfers = 64;

  // `cancelled` may be null. Once it is set, every transfer is aborted. It is read only while a
  // transfer runs, so the loop may outlive it.
  explicit TransferLoop(const std::atomic<bool>* cancelled);
  TransferLoop(const TransferLoop&) = delete;
  TransferLoop& operator=(const TransferLoop&) = delete;
  ~TransferLoop();

  // Takes an easy handle, and gives its CURLcode. Until then the handle is the loop's, and its
  // callbacks run on the loop's thread.
  std::future<int> start(void* handle);

  int transfer_count() const { return transfer_count_; }
  // Whether it has worked for a while without a pause, as it does on a fast link with TLS.
  bool is_saturated() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Transfer {
    void* handle = nullptr;
    std::promise<int> result{};
    Clock::time_point start = Clock::now();
  };

  void run(const std::stop_token& stop);
  void let_work_gather() const;
  int timeout_ms() const;
  void admit_newcomers();
  void drive(int socket);
  void collect_finished();
  void finish(void* handle, int code);
  void finish_all(int code);
  void wake() const;

  const std::atomic<bool>* cancelled_;
  FileDescriptor sockets_;
  FileDescriptor doorbell_;
  std::shared_ptr<void> multi_;  // After `sockets_`, which it updates as it closes.

  std::mutex mutex_;
  std::vector<Transfer> newcomers_;
  std::atomic<int> transfer_count_ = 0;
  std::atomic<Clock::time_point> working_since_ = Clock::time_point::max();

  // Only the thread uses these two.
  std::unordered_map<void*, Transfer> running_;
  Clock::duration last_latency_{};

  std::jthread thread_;
};

}  // namespace headrace
