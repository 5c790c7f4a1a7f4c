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

  // Stops everything that could still send the job's actors a message, except the workers, which
  // other jobs may share. It waits if the job is still opening, or if a streaming source is in a
  // call. The owner of the context must call this first, and then end the coordinator.
  void stop() {
    cancelled = true;
    // This also frees the steps in the outbox, whose memory postponed samples may be waiting for.
    outbox.cancel();
    own_thread.stop();
    if (job) job->stop();
  }

  Workers& workers;
  Outbox outbox;  // Unused on a node.
  // Ends the job with an error. A node replaces this function, to tell its client instead.
  std::function<void(std::exception_ptr)> abort = [this](std::exception_ptr error) {
    outbox.cancel(std::move(error));
  };
  std::atomic<bool> cancelled = false;
  std::shared_ptr<const Job> job;  // Written by `own_thread`.
  // Runs the work that may block for long: opening the job, and calling its streaming sources. It
  // has only one thread, which keeps those calls in order.
  ComputePool own_thread{1};
};

}  // namespace headrace
