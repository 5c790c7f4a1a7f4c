#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/run_options.h"
#include "graph/graph.h"
#include "operators/registry.h"

// The subcommands, apart from parsing. Each prints its result and throws Error.
namespace headrace::cli {

// What every command that takes a pipeline file shares.
struct PipelineRequest {
  std::string path;
  std::vector<std::string> settings;  // NAME=VALUE.
  std::optional<std::int64_t> batch_size;
  std::optional<std::uint64_t> seed;
  RunOptions options;
  Registry registry = Registry::builtin();

  Graph load() const;
  // Needs no GPU, and looks for one only to settle `auto`.
  Plan plan(const Graph& graph) const;
};

struct RunRequest {
  std::optional<std::string> checkpoint_path;
  std::optional<std::string> out_folder;
  std::optional<std::string> trace_path;
  bool digest = false;
  bool profile = false;
  bool json = false;
};

// Returns the exit status.
int run(const PipelineRequest& pipeline, const RunRequest& request);

struct CheckRequest {
  bool reads_data = false;
  std::optional<std::string> save_path;
};

void check(const PipelineRequest& pipeline, const CheckRequest& request);
void index(const PipelineRequest& pipeline);
void explain(const PipelineRequest& pipeline, bool as_dot);
void preview(const PipelineRequest& request, const std::string& png_path);
// All operators in brief if `name` is empty.
void describe_operators(const Registry& registry, const std::string& name);
void print_operator_reference(const Registry& registry);

struct DoctorRequest {
  ClusterOptions cluster;
  CacheOptions cache;
  std::string python;             // From the Python package, if that has started the command.
  std::uint64_t descriptors = 0;  // The limit that the process was started with.
  bool json = false;
};

// Returns the exit status.
int doctor(const DoctorRequest& request);

}  // namespace headrace::cli
