#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "actors/local/runtime.h"
#include "actors/node/hosted_jobs.h"
#include "actors/node/node_listings.h"
#include "net/messages.h"
#include "net/transport/event_loop.h"

namespace headrace {

// What a node's sessions share. Only the event loop's thread may use the counters at the end.
struct NodeServices {
  // Declared first and so destroyed last, since the other members post to it until they are gone.
  net::EventLoop loop;
  std::unique_ptr<Runtime> runtime;
  Registry registry;
  RunOptions job_options;  // What every graph and job on this node starts from.
  std::int64_t budget_bytes = 0;
  net::Hello hello;
  std::function<net::Status()> status;

  // Destroys the graphs that were dropped. That may wait for a listing, which the event loop must
  // not do. If the pool stops first, it still destroys them, along with the work that holds them.
  ComputePool reaper{4};
  HostedJobs jobs;
  NodeListings listings;

  std::uint64_t last_handle = 0;
  std::int64_t graphs = 0;
  std::int64_t steps_held = 0;
  std::int64_t samples_total = 0;
  bool is_draining = false;
};

}  // namespace headrace
