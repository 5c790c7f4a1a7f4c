#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/run_options.h"
#include "net/messages.h"
#include "operators/registry.h"

namespace headrace {

class Runtime;

// The jobs that were submitted to this node, and that go on without their client. Each is a
// Pipeline, with a thread of its own as the consumer. Thread-safe. `start` and `cancel` throw
// net::RefusalError.
class HostedJobs {
 public:
  HostedJobs();
  HostedJobs(const HostedJobs&) = delete;
  HostedJobs& operator=(const HostedJobs&) = delete;
  // Cancels all jobs, and waits for their threads.
  ~HostedJobs();

  // Returns at once. The job's thread later calls `answer` once: with Submitted when the job is
  // running, or with a Refusal if it could not start.
  void start(std::string name, Graph graph, Registry registry, RunOptions options, Runtime& runtime,
             std::function<void(net::Body)> answer);
  void cancel(const std::string& id);
  void cancel_all();
  // Lists the running jobs, and the last 100 that have ended.
  std::vector<net::JobStatus> list() const;

 private:
  class Entry;

  mutable std::mutex mutex_;
  std::list<std::unique_ptr<Entry>> entries_;
};

}  // namespace headrace
