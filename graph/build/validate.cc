#include "graph/build/validate.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "core/hash.h"
#include "core/limits.h"
#include "core/system/text.h"
#include "graph/build/frames.h"
#include "graph/build/image_layout.h"
#include "graph/build/meaning.h"
#include "graph/passes/devices.h"
#include "graph/passes/subgraph.h"

namespace headrace {
namespace {

int output_count(const Vertex& vertex, const SchemaSet& schemas) {
  return static_cast<int>(schemas.at(vertex.op)->outputs_of(vertex).size());
}

void check_port(Port port, int vertex_limit, const Graph& graph, const SchemaSet& schemas) {
  if (port.vertex < 0 || port.vertex >= vertex_limit) {
    throw GraphError("a source is missing or does not come earlier; a graph cannot have a cycle");
  }
  const Vertex& source = graph.vertices[port.vertex];
  if (port.output < 0 || port.output >= output_count(source, schemas)) {
    throw GraphError(fmt::format("'{}' has no output {}", source.name, port.output));
  }
}

void check_sources(int index, const Graph& graph, const SchemaSet& schemas) {
  const Vertex& vertex = graph.vertices[index];
  const Schema& schema = *schemas.at(vertex.op);
  for (const Port port : vertex.inputs) check_port(port, index, graph, schemas);
  for (const auto& [name, port] : vertex.argument_inputs) check_port(port, index, graph, schemas);
  if (vertex.scope) check_port(*vertex.scope, index, graph, schemas);
  if (!vertex.decision) return;
  const auto [leader, output] = *vertex.decision;
  if (!schema.shares_decision || leader < 0 || leader >= index ||
      graph.vertices[leader].op != vertex.op || graph.vertices[leader].decision ||
      output != output_count(vertex, schemas)) {
    throw GraphError("follows a decision that no earlier instance takes");
  }
}

void bind_sources(BoundNode& bound, const std::vector<BoundNode>& earlier) {
  const auto spec_on = [&](Port port, Device needed, const std::string& role) {
    const BoundNode& source = earlier[port.vertex];
    const TensorSpec& spec = source.outputs[port.output];
    if (spec.device != needed && bound.role() != Role::transfer) {
      throw GraphError(
          fmt::format("{} must be on the {}, but '{}' gives it on the {}; add .cpu() to it", role,
                      name_of(needed), source.vertex.name, name_of(spec.device)));
    }
    return spec;
  };
  for (const Port port : bound.vertex.inputs) {
    const int index = static_cast<int>(bound.inputs.size());
    const Device needed = bound.schema->pins_to_cpu(index) ? Device::cpu : bound.vertex.device;
    bound.inputs.push_back(spec_on(port, needed, fmt::format("input {}", index)));
  }
  for (const auto& [name, port] : bound.vertex.argument_inputs) {
    const TensorSpec spec = spec_on(port, Device::cpu, fmt::format("argument '{}'", name));
    const bool is_per_frame = spec.layout.starts_with('F') && runs_by_frame(bound);
    bound.spec(name).check_source(bound.argument_sources[name] =
                                      is_per_frame ? frame_of(spec) : spec);
  }
}

bool is_in_set(const Vertex& vertex, const Graph& graph) {
  if (vertex.relation == kUnrelated) return false;
  // A name such as "crop.1" shows that the vertex was one of several, even if the others were
  // pruned.
  return vertex.name.starts_with(vertex.random_name + ".") ||
         std::ranges::count(graph.vertices, vertex.relation, &Vertex::relation) > 1;
}

void infer_outputs(BoundNode& bound, std::int64_t batch_size, const SchemaSet& schemas) {
  bound.schemas = &schemas;
  if (!bound.inputs.empty() && bound.schema->takes_image && bound.schema->takes_image(bound))
    settle_image_layout(bound);
  bound.outputs = bound.schema->infer(bound);
  bound.schemas = nullptr;
  const std::size_t declared = bound.schema->outputs_of(bound.vertex).size();
  if (bound.outputs.size() != declared) {
    throw GraphError(fmt::format("its schema declares {} outputs but infers {}", declared,
                                 bound.outputs.size()));
  }
  pass_meanings_on(bound);
  for (TensorSpec& spec : bound.outputs) {
    spec.device = bound.vertex.device;
    if (spec.shape.rank() > limits::kRank) {
      throw GraphError(fmt::format("an output has more than the limit of {} axes", limits::kRank));
    }
    if (!spec.layout.empty() && std::ssize(spec.layout) != spec.shape.rank()) {
      throw GraphError(
          fmt::format("layout '{}' does not fit {} axes", spec.layout, spec.shape.rank()));
    }
    if (spec.shape.is_fixed()) checked_bytes(spec.dtype, spec.shape.with_outer(batch_size));
  }
}

void infer_by_frame(BoundNode& bound, std::int64_t batch_size, const SchemaSet& schemas) {
  if (bound.vertex.decision && bound.has("per_frame") && bound.flag("per_frame"))
    throw GraphError("input sets cannot share a window that is drawn `per_frame`");
  BoundNode frame = bound;
  frame.inputs[0] = frame_of(frame.inputs[0]);
  infer_outputs(frame, batch_size, schemas);
  for (const TensorSpec& spec : frame.outputs) {
    const TensorSpec& clip = bound.outputs.emplace_back(clip_of(spec, bound.inputs[0].shape[0]));
    if (clip.shape.is_fixed()) checked_bytes(clip.dtype, clip.shape.with_outer(batch_size));
  }
  bound.frame = std::make_shared<const BoundNode>(std::move(frame));
}

}  // namespace

BoundNode bind_vertex(const Vertex& vertex, const Graph& graph, const SchemaSet& schemas,
                      const std::vector<BoundNode>& earlier) {
  BoundNode bound{.vertex = vertex, .schema = schemas.at(vertex.op)};
  check_call(*bound.schema, bound.vertex);
  for (const ArgumentSpec& argument : bound.schema->arguments) {
    if (argument.required && !bound.has(argument.name)) {
      throw GraphError(
          fmt::format("needs argument '{}' ({})", argument.name, argument.describe_type()));
    }
  }
  if (vertex.device == Device::gpu && !bound.schema->supports_gpu) {
    throw GraphError("has no GPU form; use device cpu, and .cpu() on any input that is on the GPU");
  }
  bound.random_key = {graph.seed, hash64(vertex.random_name)};
  if (bound.schema->random && bound.has("seed")) {
    const std::string& imitated = bound.schema->repeats_draws_of;
    bound.random_key = {static_cast<std::uint64_t>(bound.integer("seed")),
                        hash64(imitated.empty() ? vertex.op : imitated)};
  }
  bind_sources(bound, earlier);
  bound.has_mask_in_set =
      !bound.inputs.empty() && bound.inputs[0].meaning == Meaning::mask && is_in_set(vertex, graph);
  if (runs_by_frame(bound)) {
    infer_by_frame(bound, graph.batch_size, schemas);
  } else {
    infer_outputs(bound, graph.batch_size, schemas);
  }
  return bound;
}

const ArgumentSpec* resolve_keyword(const Schema& schema, const std::string& keyword,
                                    std::vector<std::string>& warnings) {
  if (const ArgumentSpec* spec = schema.find_argument(keyword)) return spec;
  if (const auto found = schema.renamed_arguments.find(keyword);
      found != schema.renamed_arguments.end()) {
    warnings.push_back(fmt::format("argument '{}' is now called '{}'", keyword, found->second));
    return schema.find_argument(found->second);
  }
  if (const auto found = schema.removed_arguments.find(keyword);
      found != schema.removed_arguments.end()) {
    warnings.push_back(
        fmt::format("argument '{}' is deprecated and ignored; {}", keyword, found->second));
    return nullptr;
  }
  if (keyword == "seed") {
    warnings.emplace_back("argument 'seed' is ignored, since this operator is not random");
    return nullptr;
  }
  std::vector<std::string> known;
  known.reserve(schema.arguments.size());
  for (const ArgumentSpec& spec : schema.arguments) known.push_back(spec.name);
  throw GraphError(fmt::format("unknown argument '{}'{}", keyword, suggestion(keyword, known)));
}

void check_input_count(const Schema& schema, std::int64_t count) {
  if (count >= schema.min_inputs && count <= schema.max_inputs) return;
  std::string expected = std::to_string(schema.min_inputs);
  if (schema.max_inputs != schema.min_inputs) expected += fmt::format(" to {}", schema.max_inputs);
  throw GraphError(fmt::format("takes {} input{}, but was given {}", expected,
                               expected == "1" ? "" : "s", count));
}

void check_branch_allowed(const Schema& schema, const Vertex& vertex) {
  if (!schema.needs_whole_steps && (schema.role != Role::remote_part || !vertex.inputs.empty()))
    return;
  throw GraphError(
      "handles every sample of a step, so it cannot be in a branch; move it out of the "
      "conditional");
}

void check_call(const Schema& schema, Vertex& vertex) {
  check_input_count(schema, std::ssize(vertex.inputs));
  if (vertex.scope) check_branch_allowed(schema, vertex);
  std::vector<std::string> ignored_warnings;
  std::set<std::string> seen;
  const auto resolve = [&](const std::string& keyword) {
    const ArgumentSpec* spec = resolve_keyword(schema, keyword, ignored_warnings);
    if (spec != nullptr && !seen.insert(spec->name).second) {
      throw GraphError(fmt::format("argument '{}' is given twice", spec->name));
    }
    return spec;
  };
  for (const auto& [keyword, value] : std::exchange(vertex.arguments, {})) {
    if (const ArgumentSpec* spec = resolve(keyword))
      vertex.arguments[spec->name] = spec->coerce(value);
  }
  for (const auto& [keyword, port] : std::exchange(vertex.argument_inputs, {})) {
    const ArgumentSpec* spec = resolve(keyword);
    if (spec == nullptr) continue;
    if (!spec->per_sample) {
      throw GraphError(fmt::format("argument '{}' must be {}; it cannot come from an operator",
                                   spec->name, spec->describe_type()));
    }
    vertex.argument_inputs[spec->name] = port;
  }
}

void check_structure(const Graph& graph, const SchemaSet& schemas) {
  if (graph.batch_size < 1 || graph.batch_size > limits::kBatchSize) {
    throw GraphError(fmt::format("the batch size must be from 1 to {}, not {}", limits::kBatchSize,
                                 graph.batch_size));
  }
  if (std::ssize(graph.vertices) > limits::kVertices) {
    throw GraphError(
        fmt::format("the graph has more than the limit of {} operators", limits::kVertices));
  }
  const int count = static_cast<int>(graph.vertices.size());
  for (int index = 0; index < count; ++index) {
    blaming(graph.vertices[index].describe(), [&] { check_sources(index, graph, schemas); });
  }
  const auto has_effects = [&](const Vertex& vertex) { return schemas.at(vertex.op)->no_prune; };
  if (graph.outputs.empty() && std::ranges::none_of(graph.vertices, has_effects))
    throw GraphError("the pipeline has no outputs");
  std::set<std::string> names;
  for (const GraphOutput& output : graph.outputs) {
    blaming(fmt::format("output '{}'", output.name), [&] {
      if (!names.insert(output.name).second) throw GraphError("the name is used twice");
      check_port(output.port, count, graph, schemas);
    });
  }
}

std::vector<BoundNode> bind_vertices(const Graph& graph, const SchemaSet& schemas) {
  std::vector<BoundNode> bound;
  std::map<std::string, const Vertex*> by_name;
  for (const Vertex& vertex : graph.vertices) {
    blaming(vertex.describe(), [&] {
      if (const auto [other, fresh] = by_name.emplace(vertex.name, &vertex); !fresh) {
        throw GraphError(
            fmt::format("the name is already used at {}", to_string(other->second->where)));
      }
      bound.push_back(bind_vertex(vertex, graph, schemas, bound));
    });
  }
  return bound;
}

}  // namespace headrace
