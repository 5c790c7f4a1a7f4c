#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>

#include "engine/job/job.h"
#include "engine/steps/outbox.h"
#include "engine/workers.h"

namespace headrace {

// What one job's actors share. The workers outlive it.
struct JobContext {
  explicit JobContext(Workers& on) : workers(on) {}

  // Ends all that could still send the job's actors a message, other than the workers. Waits for
  // the job to open, and for a stream's call. Its owner must call it, and then end the coordinator.
  void stop() {
    cancelled = true;
    outbox.cancel();  // Its steps hold the budget that postponed samples wait for.
    own_thread.stop();
    if (job) job->stop();
  }

  Workers& workers;
  Outbox outbox;  // Unused on a node.
  std::function<void(std::exception_ptr)> abort = [this](std::exception_ptr error) {
    outbox.cancel(std::move(error));
  };
  std::atomic<bool> cancelled = false;
  std::shared_ptr<const Job> job;  // Written by `own_thread`.
  // For what may wait: opening the job, and the calls of a stream, which it also keeps in order.
  ComputePool own_thread{1};
};

}  // namespace headrace
