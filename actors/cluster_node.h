#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/run_options.h"
#include "net/address.h"
#include "net/messages.h"
#include "operators/registry.h"

namespace headrace {

struct NodeOptions {
  net::Address listen{"127.0.0.1"};
  std::filesystem::path key_file{};  // By default, the one in the user's config folder.
  std::vector<std::filesystem::path> data_roots{};  // By default, the working folder.
  std::optional<std::filesystem::path> output_root{};
  std::vector<std::string> labels{};
  PythonAccess python{};  // The node sets `most_workers` to its number of threads.
  std::optional<int> threads{};
  // The memory for steps, shared equally among the graphs that clients have registered. By default
  // it is 64 MiB per thread and at least 512 MiB, but at most half of the available memory.
  std::optional<std::int64_t> memory_budget_bytes{};
  int gpu_index = 0;
  std::shared_ptr<gpu::Accelerator> accelerator{};  // If set, it is used in place of `gpu_index`.
  // If true, the node tells its clients when it crashes, so that they find the sample that caused
  // it sooner. For that it replaces the whole process's handlers of SIGSEGV and similar signals.
  // The earlier handlers still run, one second after the crash.
  bool reports_crashes = false;
  CacheOptions cache{};  // Applies to all graphs and jobs on the node. Clients cannot change it.
};

// A server that runs the graphs and jobs of many clients on one runtime. Thread-safe.
class ClusterNode {
 public:
  // The node is listening by the time this returns. Throws Error.
  explicit ClusterNode(NodeOptions options, Registry registry = Registry::builtin());
  ClusterNode(const ClusterNode&) = delete;
  ClusterNode& operator=(const ClusterNode&) = delete;
  // Drops its clients and cancels its jobs.
  ~ClusterNode();

  const net::Address& address() const;
  const net::Hello& hello() const;
  net::Status status() const;

  // Cancels the submitted jobs, and refuses new connections and steps. Returns once the results of
  // the steps that it holds have been sent, or after about 20 seconds.
  void drain();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headrace
