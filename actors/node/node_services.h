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

// What a node's sessions share. The counters belong to the loop's thread.
struct NodeServices {
  net::EventLoop loop;  // First, since all the rest posts to it until it goes.
  std::unique_ptr<Runtime> runtime;
  Registry registry;
  RunOptions job_options;  // What every graph and job on this node starts from.
  std::int64_t budget_bytes = 0;
  net::Hello hello;
  std::function<net::Status()> status;

  // Ending a graph can wait for its listing, so it happens here. Dropped work ends it too.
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
