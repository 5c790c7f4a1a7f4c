#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "net/messages.h"

namespace headrace::net {

// What nodes say of their time, along with their results. Thread-safe.
class NodeReports {
 public:
  // `trace` may be null.
  explicit NodeReports(std::shared_ptr<Trace> trace) : trace_(std::move(trace)) {}

  // Call it as the result arrives. `instance` tells a node from the one it replaced.
  void note(const std::string& address, std::uint64_t instance, const Result& result);
  std::vector<Profile> profiles() const;

 private:
  struct Report {
    std::uint64_t instance = 0;
    Profile profile{};
    // Our clock less the node's. The result that travelled fastest tells it best.
    Trace::Clock::duration offset = Trace::Clock::duration::max();
  };

  std::shared_ptr<Trace> trace_;
  mutable std::mutex mutex_;
  std::map<std::string, Report> by_address_;
};

}  // namespace headrace::net
