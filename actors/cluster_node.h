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
  std::optional<int> threads{};
  // Shared equally by its graphs. By default 64 MiB per thread, and at least 512 MiB.
  std::optional<std::int64_t> memory_budget_bytes{};
  int gpu_index = 0;
  std::shared_ptr<gpu::Accelerator> accelerator{};  // If set, it is used in place of `gpu_index`.
  // Tells clients of a crash, so that they find its sample sooner. It takes over the process's
  // handlers of SIGSEGV and the like, and calls on the earlier ones a second later.
  bool reports_crashes = false;
  CacheOptions cache{};  // For all its graphs and jobs. A client has no say in it.
};

// A server that runs the graphs and jobs of many clients on one runtime. Thread-safe.
class ClusterNode {
 public:
  // Listens once it returns. Throws Error.
  explicit ClusterNode(NodeOptions options, Registry registry = Registry::builtin());
  ClusterNode(const ClusterNode&) = delete;
  ClusterNode& operator=(const ClusterNode&) = delete;
  // Drops its clients and cancels its jobs.
  ~ClusterNode();

  const net::Address& address() const;
  const net::Hello& hello() const;
  net::Status status() const;

  // Takes no more connections or steps, and returns when the steps that it has are sent, or after
  // 20 seconds.
  void drain();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headrace
