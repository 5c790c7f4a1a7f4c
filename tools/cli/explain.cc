#include <fmt/format.h>

#include "core/text.h"
#include "graph/plan.h"
#include "tools/cli/commands.h"

namespace headrace::cli {
namespace {

std::string port_name(const Plan& plan, Port port) {
  const BoundNode& source = plan.nodes[port.node];
  const std::vector<std::string>& outputs = source.schema->outputs;
  return outputs.size() == 1 ? source.node.name : source.node.name + "." + outputs[port.output];
}

std::string node_names(const Plan& plan, const std::vector<int>& nodes, const char* separator) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const int index : nodes) names.push_back(plan.nodes[index].node.name);
  return fmt::format("{}", fmt::join(names, separator));
}

std::string describe_call(const Plan& plan, const BoundNode& bound) {
  const Node& node = bound.node;
  std::vector<std::string> operands;
  operands.reserve(node.inputs.size());
  for (const Port port : node.inputs) operands.push_back(port_name(plan, port));
  for (const auto& [name, port] : node.argument_inputs)
    operands.push_back(name + " from " + port_name(plan, port));
  if (node.decision)
    operands.push_back("decision from " + plan.nodes[node.decision->node].node.name);
  std::vector<std::string> specs;
  specs.reserve(bound.outputs.size());
  for (const TensorSpec& spec : bound.outputs) specs.push_back(to_string(spec));
  return fmt::format("{} = {}({}) -> {}", node.name, node.op, fmt::join(operands, ", "),
                     fmt::join(specs, ", "));
}

void print_text(const Plan& plan) {
  const auto line = [](const std::string& text) { fmt::print("{}\n", printable(text)); };
  line(fmt::format("batch size {}, seed {}", plan.batch_size, plan.seed));
  int number = 0;
  for (const Stage& stage : plan.stages) {
    const std::string fused =
        stage.nodes.size() > 1 ? ", fused: " + node_names(plan, stage.nodes, " + ") : "";
    const std::string place =
        stage.stream ? fmt::format("gpu, {} stream", name_of(*stage.stream)) : "cpu";
    line(fmt::format("stage {} on {}{}", number++, place, fused));
    for (const int index : stage.nodes) line("  " + describe_call(plan, plan.nodes[index]));
  }
  for (const std::vector<int>& group : plan.relation_groups)
    line("relation group: " + node_names(plan, group, ", "));
  for (const Merge& merge : plan.merged)
    line(fmt::format("merged: {} into {}", merge.dropped, merge.kept));
  if (!plan.pruned.empty()) line(fmt::format("pruned: {}", fmt::join(plan.pruned, ", ")));
  for (const auto& [name, port] : plan.outputs) {
    const TensorSpec spec = plan.spec_of(port);
    line(fmt::format("output {} = {}: {} on {}", name, port_name(plan, port), to_string(spec),
                     name_of(spec.device)));
  }
}

// For the inside of a quoted DOT string, where Graphviz also expands HTML entities.
std::string escape(const std::string& text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter == '&' ? std::string("&amp;") : std::string(1, letter);
  }
  return escaped;
}

void print_dot_nodes(const Plan& plan) {
  std::vector<std::string> group_note(plan.nodes.size());
  for (std::size_t group = 0; group < plan.relation_groups.size(); ++group) {
    for (const int index : plan.relation_groups[group])
      group_note[index] = fmt::format("\\nrelation group {}", group);
  }
  for (const Stage& stage : plan.stages) {
    const bool fused = stage.nodes.size() > 1;
    if (fused)
      fmt::print("  subgraph cluster_{} {{ label=\"fused\"; style=rounded;\n", stage.nodes[0]);
    for (const int index : stage.nodes) {
      const Node& node = plan.nodes[index].node;
      fmt::print("  n{} [label=\"{}\\n{}{}\"{}];\n", index, escape(node.name), escape(node.op),
                 group_note[index], stage.stream ? ", style=filled, fillcolor=palegreen" : "");
    }
    if (fused) fmt::print("  }}\n");
  }
}

void print_dot(const Plan& plan) {
  const auto edge = [](Port from, const std::string& to, const std::string& label,
                       const char* style) {
    fmt::print("  n{} -> {} [label=\" {}\", style={}];\n", from.node, to, escape(label), style);
  };
  fmt::print("digraph plan {{\n  node [shape=box];\n");
  print_dot_nodes(plan);
  for (std::size_t index = 0; index < plan.nodes.size(); ++index) {
    const Node& node = plan.nodes[index].node;
    const std::string id = fmt::format("n{}", index);
    for (const Port port : node.inputs) edge(port, id, to_string(plan.spec_of(port)), "solid");
    for (const auto& [name, port] : node.argument_inputs) edge(port, id, name, "dashed");
    if (node.decision) edge(*node.decision, id, "decision", "dotted");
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
  const Registry registry = Registry::builtin();
  const Plan plan = pipeline.plan(pipeline.load(registry), registry);
  as_dot ? print_dot(plan) : print_text(plan);
}

}  // namespace headrace::cli
