#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/bound_node.h"
#include "graph/graph.h"
#include "graph/schema.h"

namespace headrace {

// The GPU streams of a job. Each has its own actor, so their work overlaps.
enum class GpuStream : std::uint8_t { upload, download, decode, compute };

const char* name_of(GpuStream stream);
// The stream that an operator would use on its own. Nothing if it has no work for the GPU.
std::optional<GpuStream> gpu_stream_of(const BoundNode& node);

// What one actor runs: a node, or a fused chain of nodes.
struct Stage {
  std::vector<int> vertices{};
  // The sources of each node in turn, less the links within the chain.
  std::vector<Port> inputs{};
  // The last node's outputs, then the decisions that other stages follow. A stage that nothing
  // else reads may end with an empty tensor, which carries its gaps to the coordinator.
  std::vector<Port> outputs{};
  std::optional<GpuStream> stream{};  // Set if it has work for the GPU.
  bool pins_outputs = false;          // The GPU reads or writes its CPU outputs.
};

// Two operators that would have given the same data, by their names.
struct Merge {
  std::string dropped;
  std::string kept;
};

// A checked graph, ready to run.
struct Plan {
  std::vector<BoundNode> vertices{};
  std::vector<Stage> stages{};  // Each comes after the stages that it reads.
  // The nodes of each call that had several input sets.
  std::vector<std::vector<int>> relation_groups{};
  std::vector<GraphOutput> outputs{};
  // What ends a step: the outputs, then a port of each node that runs only for its effects.
  std::vector<Port> results{};
  std::int64_t batch_size = 1;
  std::uint64_t seed = 0;
  std::string fingerprint{};

  std::vector<std::string> pruned{};
  std::vector<Merge> merged{};
  std::vector<std::string> inlined{};  // Into the formulas of their readers.

  // Ports past a node's declared outputs are bytes that only the runtime reads.
  TensorSpec spec_of(Port port) const;
};

struct PlanOptions {
  bool optimize = true;     // Merge duplicates, and fuse.
  bool has_gpu = false;     // Decides what `auto` means, and nothing else.
  bool distribute = false;  // Hands all that it can to nodes, through run_graph operators.
};

// Validates, prunes and places `graph`. Reads no data and opens no device.
Plan make_plan(Graph graph, const SchemaSet& schemas, PlanOptions options = {});

// The size of a shared decision.
inline constexpr std::int64_t kDecisionBytes = 64;

}  // namespace headrace
