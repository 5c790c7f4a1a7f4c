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

// The submitted jobs whose coordinators live on this node. Each has a thread that consumes its
// stream. Thread-safe. `start` and `cancel` throw net::RefusalError.
class HostedJobs {
 public:
  HostedJobs();
  HostedJobs(const HostedJobs&) = delete;
  HostedJobs& operator=(const HostedJobs&) = delete;
  // Cancels them all, and waits.
  ~HostedJobs();

  // `answer` gets Submitted once the job is running, or a Refusal.
  void start(std::string name, Graph graph, Registry registry, RunOptions options, Runtime& runtime,
             std::function<void(net::Body)> answer);
  void cancel(const std::string& id);
  void cancel_all();
  // The running ones, and the last 100 that have ended.
  std::vector<net::JobStatus> list() const;

 private:
  class Entry;

  mutable std::mutex mutex_;
  std::list<std::unique_ptr<Entry>> entries_;
};

}  // namespace headrace
