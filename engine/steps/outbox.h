#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>

#include "engine/job/job.h"
#include "engine/steps/pending_step.h"

namespace headrace {

// The queue of finished steps between the coordinator and the consumer. The coordinator pushes and
// never waits, and the consumer pops and may wait. Thread-safe.
//
// The coordinator learns of a seek later than the consumer does, and may push older steps
// meanwhile. So both count the seeks, and a push or a close with an older count is ignored.
class Outbox {
 public:
  void open(std::shared_ptr<const Job> job);
  void push(Delivery delivery);
  // Ends the stream. The consumer still gets the steps that were pushed before.
  void close(std::int64_t seek_count);
  // The consumer calls this for a seek. It empties the queue, reopens it and counts the seek. After
  // `cancel` it does nothing, and returns false.
  bool restart();
  // Drops the queued steps and closes the outbox for good. If `error` is set, the consumer gets
  // that.
  void cancel(std::exception_ptr error = nullptr);

  // Waits until the coordinator has called `open`. If the job failed before that, throws its error.
  std::shared_ptr<const Job> wait_until_open(const std::function<void()>& while_waiting = {});
  // Waits for the next step. Returns nothing once the outbox is closed and empty.
  std::optional<Delivery> pop(const std::function<void()>& while_waiting = {});

 private:
  std::unique_lock<std::mutex> lock_when(const std::function<bool()>& is_ready,
                                         const std::function<void()>& while_waiting);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<const Job> job_;
  std::deque<Delivery> queue_;
  std::int64_t seek_count_ = 0;
  bool closed_ = false;
  bool cancelled_ = false;
};

}  // namespace headrace
