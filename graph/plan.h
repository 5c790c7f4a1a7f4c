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

// What one actor runs: a vertex, or a fused chain of vertices.
struct Stage {
  std::vector<int> vertices{};
  // The sources of each vertex in turn, leaving out the links within the chain.
  std::vector<Port> inputs{};
  // The last vertex's outputs, then the decisions that other stages follow. A vertex that has no
  // outputs, such as a writer, gets an empty tensor, which carries its gaps to the coordinator.
  std::vector<Port> outputs{};
  std::optional<GpuStream> stream{};  // Set if it has work for the GPU.
  bool pins_outputs = false;  // A GPU reads or writes its CPU outputs, so they need pinned memory.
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
  // The vertices of each call that had several input sets.
  std::vector<std::vector<int>> relation_groups{};
  std::vector<GraphOutput> outputs{};
  // A step is finished when all of these have arrived: the outputs, then a port of each vertex that
  // runs even if no output needs it.
  std::vector<Port> results{};
  std::int64_t batch_size = 1;
  std::uint64_t seed = 0;
  std::string fingerprint{};

  std::vector<std::string> pruned{};
  std::vector<Merge> merged{};
  std::vector<std::string> inlined{};  // The vertices that were written into their users' formulas.

  // Also works for the port after a vertex's declared outputs. That holds a decision or the empty
  // tensor described at Stage, as bytes that only the runtime reads.
  TensorSpec spec_of(Port port) const;
};

struct PlanOptions {
  bool optimize = true;     // Merge duplicates, and fuse.
  bool has_gpu = false;     // Decides what the device `auto` means, and nothing else.
  bool distribute = false;  // Moves all the work that it can to nodes, through run_graph vertices.
};

// Validates, prunes and places `graph`. Reads no data and opens no device.
Plan make_plan(Graph graph, const SchemaSet& schemas, PlanOptions options = {});

// The size of a shared decision.
inline constexpr std::int64_t kDecisionBytes = 64;

}  // namespace headrace
