#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <vector>

#include "core/file.h"

namespace headrace {

// A request that may take several tries. A loop calls all of these on its own thread.
class Transfer {
 public:
  using Clock = std::chrono::steady_clock;

  virtual ~Transfer() = default;

  virtual const std::string& name() const = 0;
  virtual bool is_cancelled() const = 0;

  // What these three throw ends the transfer.
  // Comes before each try. Returns how long to wait before it is called again, or 0 to go on.
  virtual Clock::duration get_ready() = 0;
  // Gives an easy handle of libcurl, which is the loop's until `end_try` or `end`.
  virtual void* begin_try() = 0;
  // Takes its CURLcode. Returns the pause before another try, or nothing if the transfer is whole.
  virtual std::optional<Clock::duration> end_try(int result) = 0;

  // The last call. `failure` is null after success.
  virtual void end(std::exception_ptr failure) = 0;
};

// A thread that drives many transfers, which share its connections and certificates.
class TransferLoop {
 public:
  // Throws MachineError.
  explicit TransferLoop(int most_connections);
  TransferLoop(const TransferLoop&) = delete;
  TransferLoop& operator=(const TransferLoop&) = delete;
  // All transfers must have ended.
  ~TransferLoop();

  void start(std::unique_ptr<Transfer> transfer);

  int transfer_count() const { return transfer_count_; }
  // False if its connections are all taken, or if it has worked for a while without a pause, as it
  // does on a fast link with TLS.
  bool has_room() const;

 private:
  using Clock = Transfer::Clock;

  struct Try {
    std::unique_ptr<Transfer> transfer;
    Clock::time_point start = Clock::now();
  };

  void run(const std::stop_token& stop);
  void let_work_gather() const;
  int timeout_ms() const;
  void admit_newcomers();
  void begin_due_tries();
  void drive(int socket);
  void collect_finished();
  std::unique_ptr<Transfer> take_back(void* handle);
  void end_try(void* handle, int result);
  void end_cancelled();
  void end(std::unique_ptr<Transfer> transfer, std::exception_ptr failure);
  void wake() const;

  int most_connections_;
  FileDescriptor sockets_;
  FileDescriptor doorbell_;
  std::shared_ptr<void> multi_;  // After `sockets_`, which it updates as it closes.

  std::mutex mutex_;
  std::vector<std::unique_ptr<Transfer>> newcomers_;
  std::atomic<int> transfer_count_ = 0;
  std::atomic<Clock::time_point> working_since_ = Clock::time_point::max();

  // Only the thread uses these four.
  std::multimap<Clock::time_point, std::unique_ptr<Transfer>> waiting_;  // By when each is due.
  std::unordered_map<void*, Try> running_;                               // By easy handle.
  Clock::duration last_latency_{};
  Clock::time_point next_cancel_check_{};

  std::jthread thread_;
};

}  // namespace headrace
