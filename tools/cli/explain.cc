#include <fmt/format.h>

#include "core/system/text.h"
#include "graph/passes/partition.h"
#include "graph/passes/sites.h"
#include "graph/plan.h"
#include "tools/cli/commands.h"

namespace headrace::cli {
namespace {

std::string vertex_names(const Plan& plan, const std::vector<int>& vertices,
                         const char* separator) {
  std::vector<std::string> names;
  names.reserve(vertices.size());
  for (const int index : vertices) names.push_back(plan.vertices[index].vertex.name);
  return fmt::format("{}", fmt::join(names, separator));
}

std::string describe_call(const Plan& plan, const BoundNode& bound) {
  const Vertex& vertex = bound.vertex;
  std::vector<std::string> operands;
  operands.reserve(vertex.inputs.size());
  for (const Port port : vertex.inputs) operands.push_back(port_name(plan.vertices, port));
  for (const auto& [name, port] : vertex.argument_inputs)
    operands.push_back(name + " from " + port_name(plan.vertices, port));
  if (vertex.decision)
    operands.push_back("decision from " + plan.vertices[vertex.decision->vertex].vertex.name);
  std::vector<std::string> specs;
  specs.reserve(bound.outputs.size());
  for (const TensorSpec& spec : bound.outputs) specs.push_back(to_string(spec));
  return fmt::format("{} = {}({}) -> {}", vertex.name, vertex.op, fmt::join(operands, ", "),
                     fmt::join(specs, ", "));
}

std::string describe_bytes(const std::vector<TensorSpec>& specs) {
  std::int64_t bytes = 0;
  for (const TensorSpec& spec : specs) bytes += estimated_bytes(spec);
  const bool is_exact =
      std::ranges::all_of(specs, [](const TensorSpec& spec) { return spec.shape.is_fixed(); });
  return fmt::format("{}{} bytes per sample", is_exact ? "" : "a guessed ", bytes);
}

class TextPrinter {
 public:
  TextPrinter(const SchemaSet& schemas, bool optimize, std::string indent = "")
      : schemas_(schemas), optimize_(optimize), indent_(std::move(indent)) {}

  void print_stages(const Plan& plan) const {
    int number = 0;
    for (const Stage& stage : plan.stages) {
      const BoundNode& first = plan.vertices[stage.vertices.front()];
      const std::string fused =
          stage.vertices.size() > 1 ? ", fused: " + vertex_names(plan, stage.vertices, " + ") : "";
      line(fmt::format("stage {} on {}{}", number++, describe_place(stage, first), fused));
      for (const int index : stage.vertices) line("  " + describe_call(plan, plan.vertices[index]));
      if (first.role() == Role::remote_part) print_part(first);
    }
    for (const std::vector<int>& group : plan.relation_groups)
      line("relation group: " + vertex_names(plan, group, ", "));
    for (const Merge& merge : plan.merged)
      line(fmt::format("merged: {} into {}", merge.dropped, merge.kept));
    if (!plan.inlined.empty()) line(fmt::format("inlined: {}", fmt::join(plan.inlined, ", ")));
    if (!plan.pruned.empty()) line(fmt::format("pruned: {}", fmt::join(plan.pruned, ", ")));
  }

  void print_all(const Plan& plan) const {
    line(fmt::format("batch size {}, seed {}", plan.batch_size, plan.seed));
    print_stages(plan);
    for (const auto& [name, port] : plan.outputs) {
      const TensorSpec spec = plan.spec_of(port);
      line(fmt::format("output {} = {}: {} on {}", name, port_name(plan.vertices, port),
                       to_string(spec), name_of(spec.device)));
    }
  }

 private:
  static std::string describe_place(const Stage& stage, const BoundNode& first) {
    if (stage.stream) return fmt::format("gpu, {} stream", name_of(*stage.stream));
    if (first.role() != Role::remote_part) return "cpu";
    const std::vector<std::string> labels = first.list<std::string>("labels");
    return labels.empty() ? "any node"
                          : fmt::format("nodes labelled {}", fmt::join(labels, " and "));
  }

  void print_part(const BoundNode& call) const {
    if (!call.inputs.empty()) line("  cut, to the node: " + describe_bytes(call.inputs));
    TextPrinter(schemas_, optimize_, indent_ + "  | ")
        .print_stages(make_plan(subgraph_of(call, schemas_), schemas_, {optimize_}));
    line("  cut, from the node: " + describe_bytes(call.outputs));
  }

  void line(const std::string& text) const { fmt::print("{}{}\n", indent_, printable(text)); }

  const SchemaSet& schemas_;
  bool optimize_;
  std::string indent_;
};

// For the inside of a quoted DOT string, where Graphviz also expands HTML entities.
std::string escape(const std::string& text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter == '&' ? std::string("&amp;") : std::string(1, letter);
  }
  return escaped;
}

void print_dot_vertices(const Plan& plan) {
  std::vector<std::string> group_note(plan.vertices.size());
  for (std::size_t group = 0; group < plan.relation_groups.size(); ++group) {
    for (const int index : plan.relation_groups[group])
      group_note[index] = fmt::format("\\nrelation group {}", group);
  }
  for (const Stage& stage : plan.stages) {
    const bool fused = stage.vertices.size() > 1;
    if (fused)
      fmt::print("  subgraph cluster_{} {{ label=\"fused\"; style=rounded;\n", stage.vertices[0]);
    for (const int index : stage.vertices) {
      const Vertex& vertex = plan.vertices[index].vertex;
      if (plan.vertices[index].role() == Role::remote_part)
        group_note[index] += "\\n" + describe_bytes(plan.vertices[index].outputs);
      fmt::print("  n{} [label=\"{}\\n{}{}\"{}];\n", index, escape(vertex.name), escape(vertex.op),
                 group_note[index], stage.stream ? ", style=filled, fillcolor=palegreen" : "");
    }
    if (fused) fmt::print("  }}\n");
  }
}

void print_dot(const Plan& plan) {
  const auto edge = [](Port from, const std::string& to, const std::string& label,
                       const char* style) {
    fmt::print("  n{} -> {} [label=\" {}\", style={}];\n", from.vertex, to, escape(label), style);
  };
  fmt::print("digraph plan {{\n  node [shape=box];\n");
  print_dot_vertices(plan);
  for (std::size_t index = 0; index < plan.vertices.size(); ++index) {
    const Vertex& vertex = plan.vertices[index].vertex;
    const std::string id = fmt::format("n{}", index);
    for (const Port port : vertex.inputs) edge(port, id, to_string(plan.spec_of(port)), "solid");
    for (const auto& [name, port] : vertex.argument_inputs) edge(port, id, name, "dashed");
    if (vertex.decision) edge(*vertex.decision, id, "decision", "dotted");
  }
  for (std::size_t index = 0; index < plan.outputs.size(); ++index) {
    const auto& [name, port] = plan.outputs[index];
    fmt::print("  out{} [label=\"{}\", shape=ellipse];\n", index, escape(name));
    edge(port, fmt::format("out{}", index), to_string(plan.spec_of(port)), "solid");
  }
  fmt::print("}}\n");
}

}  // namespace

void explain(const PipelineRequest& pipeline, bool as_dot) {
  const Registry& registry = pipeline.registry;
  const Plan plan = pipeline.plan(pipeline.load());
  as_dot ? print_dot(plan)
         : TextPrinter(registry.schemas(), pipeline.options.optimize).print_all(plan);
}

}  // namespace headrace::cli
