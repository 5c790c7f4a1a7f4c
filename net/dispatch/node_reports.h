#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "net/messages.h"

namespace headrace::net {

// Collects the profiles and trace spans that nodes send along with their results. Thread-safe.
class NodeReports {
 public:
  // `trace` may be null.
  explicit NodeReports(std::shared_ptr<Trace> trace) : trace_(std::move(trace)) {}

  // Call it as soon as the result arrives, since the time of the call is used to align the clocks.
  // `instance` tells a restarted node from the one that had its address before.
  void note(const std::string& address, std::uint64_t instance, const Result& result);
  std::vector<Profile> profiles() const;

 private:
  struct Report {
    std::uint64_t instance = 0;
    Profile profile{};
    // Our clock minus the node's. Each result overstates it by its time in transit, so the smallest
    // value seen is kept.
    Trace::Clock::duration offset = Trace::Clock::duration::max();
  };

  std::shared_ptr<Trace> trace_;
  mutable std::mutex mutex_;
  std::map<std::string, Report> by_address_;
};

}  // namespace headrace::net
