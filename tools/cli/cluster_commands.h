#pragma once

#include <optional>
#include <string>

#include "actors/cluster_node.h"
#include "tools/cli/commands.h"

// Each prints its result and throws Error. Those that return an int give the exit status.
namespace headrace::cli {

// A process may talk to more nodes or clients than the usual soft limit allows. Returns that limit.
std::uint64_t raise_descriptor_limit();

struct ServeRequest {
  NodeOptions node;
  std::optional<net::Address> metrics;
  bool ends_with_stdin = false;
};

// Until SIGTERM or SIGINT.
void serve(const ServeRequest& request, const Registry& registry);

int submit(const PipelineRequest& pipeline, bool wait);
int show_status(const ClusterOptions& cluster, bool as_json);
void cancel(const ClusterOptions& cluster, const std::string& job_id);

}  // namespace headrace::cli
