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

// Where the coordinator, which never waits, meets the consumer, which does.
class Outbox {
 public:
  void open(std::shared_ptr<const Job> job);
  void push(Delivery delivery);
  // The consumer still gets what was pushed before.
  void close(std::int64_t seek_count);
  // For a seek: empties and opens the box, which from now on ignores what belongs before that seek.
  // Does nothing once cancelled, and returns false.
  bool restart();
  // The consumer gets nothing more, or only `error`.
  void cancel(std::exception_ptr error = nullptr);

  // Throws what the job failed with, if it never opened.
  std::shared_ptr<const Job> wait_until_open(const std::function<void()>& while_waiting = {});
  // Nothing once closed and empty.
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
