#include "graph/plan.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "graph/build/conditional.h"
#include "graph/build/validate.h"
#include "graph/passes/cutouts.h"
#include "graph/passes/devices.h"
#include "graph/passes/expression_fusion.h"
#include "graph/passes/fingerprint.h"
#include "graph/passes/fusion.h"
#include "graph/passes/line_up.h"
#include "graph/passes/own_outputs.h"
#include "graph/passes/packed_clips.h"
#include "graph/passes/partition.h"
#include "graph/passes/prune_and_merge.h"

namespace headrace {
namespace {

int declared_outputs(const BoundNode& bound) { return static_cast<int>(bound.outputs.size()); }

std::vector<Port> find_results(const Plan& plan) {
  std::vector<Port> results;
  results.reserve(plan.outputs.size());
  for (const GraphOutput& output : plan.outputs) results.push_back(output.port);
  for (int index = 0; index < std::ssize(plan.vertices); ++index) {
    const BoundNode& bound = plan.vertices[index];
    if (is_kept(bound.vertex, *bound.schema)) results.push_back({index, 0});
  }
  return results;
}

Stage make_stage(const std::vector<int>& chain, const Plan& plan, const std::set<Port>& read) {
  Stage stage{.vertices = chain};
  for (const int index : chain) {
    const std::vector<Port> sources = plan.vertices[index].vertex.sources();
    stage.inputs.insert(stage.inputs.end(), sources.begin() + (index == chain.front() ? 0 : 1),
                        sources.end());
  }
  for (int output = 0; output < declared_outputs(plan.vertices[chain.back()]); ++output) {
    stage.outputs.push_back({chain.back(), output});
  }
  for (const int index : chain) {
    const Port extra{index, declared_outputs(plan.vertices[index])};
    if (read.contains(extra)) stage.outputs.push_back(extra);
  }
  return stage;
}

std::vector<std::vector<int>> group_by_relation(const std::vector<BoundNode>& vertices) {
  std::map<int, std::vector<int>> members;
  for (int index = 0; index < std::ssize(vertices); ++index) {
    members[vertices[index].vertex.relation].push_back(index);
  }
  std::vector<std::vector<int>> groups;
  for (auto& [relation, group] : members) {
    if (relation != kUnrelated && group.size() > 1) groups.push_back(std::move(group));
  }
  return groups;
}

std::optional<GpuStream> choose_stream(const Stage& stage, const Plan& plan,
                                       const std::set<int>& related) {
  const std::optional<GpuStream> stream = gpu_stream_of(plan.vertices[stage.vertices.front()]);
  // A relation group shares one stream, whichever of its members are fused with a decoder.
  const bool is_related =
      std::ranges::any_of(stage.vertices, [&](int index) { return related.contains(index); });
  return stream == GpuStream::decode && is_related ? GpuStream::compute : stream;
}

void assign_streams(Plan& plan) {
  std::set<int> related;
  for (const std::vector<int>& group : plan.relation_groups)
    related.insert(group.begin(), group.end());
  std::set<int> read_by_gpu;
  for (std::size_t index = plan.stages.size(); index-- > 0;) {
    Stage& stage = plan.stages[index];
    const Vertex& first = plan.vertices[stage.vertices.front()].vertex;
    stage.stream = choose_stream(stage, plan, related);
    stage.pins_outputs = stage.stream || read_by_gpu.contains(stage.vertices.back());
    const bool hands_on = plan.vertices[stage.vertices.front()].schema->hands_on_input;
    if (!stage.stream && !(stage.pins_outputs && hands_on)) continue;
    for (const Port port : first.inputs) read_by_gpu.insert(port.vertex);
  }
}

}  // namespace

const char* name_of(GpuStream stream) {
  return std::array{"upload", "download", "decode", "compute"}[static_cast<std::size_t>(stream)];
}

std::optional<GpuStream> gpu_stream_of(const BoundNode& node) {
  const bool on_gpu = node.vertex.device == Device::gpu;
  if (node.role() == Role::transfer) return on_gpu ? GpuStream::upload : GpuStream::download;
  if (!on_gpu || node.role() == Role::split) return std::nullopt;
  return node.schema->fusion == FusionRole::decode ? GpuStream::decode : GpuStream::compute;
}

TensorSpec Plan::spec_of(Port port) const {
  const BoundNode& bound = vertices[port.vertex];
  if (port.output < declared_outputs(bound)) return bound.outputs[port.output];
  return {DType::uint8, {bound.schema->shares_decision ? kDecisionBytes : 0}};
}

Plan make_plan(Graph graph, const SchemaSet& schemas, PlanOptions options) {
  check_structure(graph, schemas);
  Plan plan{.batch_size = graph.batch_size, .seed = graph.seed};
  plan.pruned = prune(graph, schemas);
  place_on_devices(graph, schemas, options.has_gpu);
  plan.vertices = bind_vertices(graph, schemas);
  plan.fingerprint = fingerprint(plan.vertices, graph.outputs, schemas);
  if (line_up_annotations(graph, plan.vertices, schemas))
    plan.vertices = bind_vertices(graph, schemas);
  if (options.optimize) plan.merged = merge_duplicates(graph, schemas);
  if (!plan.merged.empty()) plan.vertices = bind_vertices(graph, schemas);
  if (decode_clips_apart(graph, plan.vertices)) plan.vertices = bind_vertices(graph, schemas);
  if (options.optimize && fuse_expressions(graph, plan.vertices, schemas)) {
    plan.inlined = prune(graph, schemas);
    plan.vertices = bind_vertices(graph, schemas);
  }
  if (options.distribute) {
    if (options.optimize) cut_out_on_nodes(graph, schemas);
    distribute(graph, schemas);
    plan.vertices = bind_vertices(graph, schemas);
  }
  if (separate_outputs(graph, plan.vertices)) plan.vertices = bind_vertices(graph, schemas);
  plan.outputs = graph.outputs;
  plan.results = find_results(plan);
  plan.relation_groups = group_by_relation(plan.vertices);

  std::set<Port> read(plan.results.begin(), plan.results.end());
  std::vector<std::vector<int>> chains;
  for (const Vertex& vertex : graph.vertices) {
    Vertex::visit_sources(vertex, [&](Port port) { read.insert(port); });
    chains.push_back({static_cast<int>(chains.size())});
  }
  if (options.optimize) chains = fuse(plan.vertices, plan.outputs);
  for (const auto& chain : chains) plan.stages.push_back(make_stage(chain, plan, read));
  assign_streams(plan);
  return plan;
}

}  // namespace headrace
