#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/job/job.h"
#include "net/dispatch/dispatch.h"
#include "tests/net/simulated_data.h"

namespace headrace::test {

using net::Time;

// Nodes, a network and a clock that exist only as a queue of events. The client's side is the real
// Dispatch, and each node computes its steps with a real Job.
class SimulatedCluster {
 public:
  static constexpr Time kNodeWait = std::chrono::seconds(30);

  struct Node {
    Disk disk{};
    Time latency{};
    Time listing_time{};
    // What it claims when a job registers, in place of the truth, unless empty.
    std::string other_release{};
    std::string other_library{};
    std::string other_contents{};

    bool is_up = true;
    bool is_draining = false;
    Time frozen_until{};
    std::uint64_t instance = 1;
  };

  struct Counts {
    std::int64_t whole_steps = 0;  // That nodes have computed.
    std::int64_t excerpts = 0;
  };

  // `mounted` is what the readers of `registry` read. It points at a node's disk while that
  // computes.
  SimulatedCluster(Registry registry, Disk*& mounted, RandomStream random);
  SimulatedCluster(const SimulatedCluster&) = delete;
  SimulatedCluster& operator=(const SimulatedCluster&) = delete;
  ~SimulatedCluster();

  // A job whose remote parts run here. Events run until its nodes have registered.
  std::unique_ptr<Job> open(const Graph& graph, RunOptions options);
  // Forgets all events, counts and warnings, and has these nodes from now on.
  void reset(std::vector<Node> nodes);

  Time now() const { return now_; }
  void after(Time delay, std::function<void()> action);
  // The same, but it waits while the client is suspended.
  void on_client(Time delay, std::function<void()> action);
  void run_next_event();

  std::vector<Node>& nodes() { return nodes_; }
  // The node that holds the oldest unanswered step, if any does.
  std::optional<std::size_t> busiest() const;
  // Ends the node's process, or only its connections. The client learns of it a moment later.
  void kill(std::size_t node, net::Closure::Kind as = net::Closure::Kind::ended);
  void hang_up(std::size_t node, const net::Closure& closure);
  void restart(std::size_t node);
  void drain(std::size_t node);
  void suspend_client(Time duration);

  const Counts& counts() const { return counts_; }
  // All warnings, a line each.
  const std::string& log() const { return log_; }

 private:
  class Link;
  class Part;

  // It waits while the node is frozen, and never runs if that process has ended.
  void on_node(std::size_t node, Time delay, std::function<void()> action);
  std::vector<std::shared_ptr<Link>> links_to(std::size_t node) const;
  const Job& served_job(const std::string& graph);
  Time jitter(Time most) { return Time(random_.below(most.count() + 1)); }

  Registry registry_;
  Registry::Factory make_run_graph_;
  Disk** mounted_;
  std::vector<Node> nodes_;
  RandomStream random_;
  BufferPool pool_;
  Time now_{};
  Time client_wakes_{};
  net::WakingClock clock_{[this] { return now_; }};
  std::map<std::string, std::unique_ptr<Job>> served_jobs_;  // By graph, for all nodes.
  std::vector<std::weak_ptr<Link>> links_;
  std::multimap<Time, std::function<void()>> events_;
  Counts counts_;
  std::string log_;
};

}  // namespace headrace::test
