#include "graph/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/limits.h"
#include "core/system/environment.h"
#include "core/system/log.h"
#include "graph/build/constant.h"
#include "graph/build/validate.h"
#include "graph/formula/expression.h"
#include "graph/passes/devices.h"
#include "graph/plan.h"

namespace headrace {
namespace {

Value with_home_folders(const Value& paths) {
  if (paths.holds<std::string>()) return with_home_folder(paths.get<std::string>());
  if (!paths.holds<Value::List>()) return paths;
  Value::List items = paths.get<Value::List>();
  for (Value& item : items) item = with_home_folders(item);
  return items;
}

}  // namespace

GraphBuilder::GraphBuilder(SchemaSet schemas, BuildObserver* observer)
    : schemas_(std::move(schemas)), observer_(observer), report_(log_warning) {}

Call GraphBuilder::add(const Op& op, const std::vector<Operand>& inputs,
                       const std::vector<Keyword>& keywords, const CallOptions& options,
                       const SourceLocation& where) {
  Vertex prototype{.name = options.name.empty() ? automatic_name(op.name) : options.name,
                   .op = op.name,
                   .where = where,
                   .place = options.place,
                   .preserve = options.preserve,
                   .mergeable = options.name.empty() || options.merge_if_named};
  prototype.random_name = prototype.name;
  std::vector<Keyword> all_keywords = op.shared;
  all_keywords.insert(all_keywords.end(), keywords.begin(), keywords.end());

  const std::vector<Keyword> resolved =
      blaming(prototype.describe(), [&] { return resolve_keywords(prototype, all_keywords); });
  if (const Schema& schema = *schemas_.at(op.name); !schema.parts.empty()) {
    blaming(prototype.describe(), [&] { check_input_count(schema, std::ssize(inputs)); });
    return add_parts(schema, inputs, resolved, options, where);
  }
  if (observer_ != nullptr) observer_->calling(prototype, inputs, resolved);
  const std::size_t size_before = graph_.vertices.size();
  Call call;
  try {
    call = blaming(prototype.describe(),
                   [&] { return expand(prototype, inputs, resolved, options.device); });
  } catch (const GraphError&) {
    graph_.vertices.resize(size_before);
    throw;
  }
  notify();
  return call;
}

Call GraphBuilder::add_parts(const Schema& schema, std::vector<Operand> inputs,
                             const std::vector<Keyword>& keywords, const CallOptions& options,
                             const SourceLocation& where) {
  Call whole;
  for (const OperatorPart& part : schema.parts) {
    const bool is_last = &part == &schema.parts.back();
    std::map<std::string, Operand> given(part.defaults.begin(), part.defaults.end());
    for (const auto& [name, operand] : keywords) {
      if (part.arguments.contains(name)) given[part.arguments.at(name)] = operand;
    }
    std::vector<Keyword> own;
    own.reserve(given.size());
    for (const auto& [name, operand] : given) own.push_back({name, operand});
    CallOptions chosen = options;
    if (!is_last && !options.name.empty())
      chosen.name = fmt::format("{} ({})", options.name, part.op);
    if (!is_last && !schemas_.at(part.op)->supports_gpu) chosen.device.reset();
    const std::size_t count = is_last ? inputs.size() : std::min<std::size_t>(inputs.size(), 1);
    const Call call = add(part.op, {inputs.begin(), inputs.begin() + static_cast<int>(count)}, own,
                          chosen, where);
    // The further outputs of the first part, such as a reader's label, pass the others by.
    if (whole.size() == 0) whole = call;
    whole.edges_[0] = call[0];
    inputs.resize(std::max<std::size_t>(inputs.size(), 1));
    inputs[0] = call[0];
  }
  return whole;
}

void GraphBuilder::notify() {
  if (observer_ != nullptr) observer_->grew(graph_);
}

// Operands that are plain numbers are written into the formula's text. As inputs they would become
// constant vertices, each with an actor of its own.
Edge GraphBuilder::compute(const std::string& formula, const std::vector<Operand>& operands,
                           const CallOptions& options, const SourceLocation& where) {
  std::vector<Term> terms;
  std::vector<Operand> inputs;
  for (const Operand& operand : operands) {
    const auto* value = std::get_if<Value>(&operand.content);
    if (value != nullptr &&
        (value->holds<bool>() || value->holds<std::int64_t>() || value->holds<double>())) {
      terms.push_back({.literal = *value});
    } else {
      terms.push_back(Term::of_input(static_cast<int>(inputs.size())));
      inputs.push_back(operand);
    }
  }
  const std::string text = blaming(
      to_string(where), [&] { return to_string(parse_formula(formula).with_inputs(terms)); });
  return add(kExpressionOp, inputs, {{"formula", text}}, options, where);
}

std::vector<Keyword> GraphBuilder::resolve_keywords(const Vertex& vertex,
                                                    const std::vector<Keyword>& keywords) {
  const Schema& schema = *schemas_.at(vertex.op);
  std::vector<std::string> warnings;
  if (!schema.deprecation.empty())
    warnings.push_back("this operator is deprecated; " + schema.deprecation);
  std::vector<Keyword> resolved;
  std::map<std::string, std::string> spelled_as;
  for (const auto& [keyword, operand] : keywords) {
    const auto* literal = std::get_if<Value>(&operand.content);
    const ArgumentSpec* spec = resolve_keyword(schema, keyword, warnings);
    if (spec == nullptr || (literal != nullptr && literal->is_null())) continue;
    if (const auto [earlier, fresh] = spelled_as.emplace(spec->name, keyword); !fresh) {
      const std::string spellings = fmt::format(", as '{}' and as '{}'", earlier->second, keyword);
      throw GraphError(fmt::format("argument '{}' is given twice{}", spec->name,
                                   earlier->second == keyword ? "" : spellings));
    }
    const bool has_paths = spec->location && literal != nullptr;
    resolved.push_back({spec->name, has_paths ? with_home_folders(*literal) : operand});
  }
  for (const std::string& warning : warnings) {
    report_(warnings_.emplace_back(vertex.describe() + ": " + warning));
  }
  return resolved;
}

Call GraphBuilder::expand(Vertex prototype, const std::vector<Operand>& inputs,
                          const std::vector<Keyword>& keywords, std::optional<Device> device) {
  const Schema& schema = *schemas_.at(prototype.op);
  prototype.device = device.value_or(device_of_inputs(schema, inputs));

  // Constants become vertices before the sets expand, so that all sets share them.
  std::vector<Edge> edges;
  std::optional<std::size_t> set_count;
  for (const Operand& input : inputs) {
    const bool pinned = schema.pins_to_cpu(static_cast<int>(edges.size()));
    const Edge& edge = edges.emplace_back(
        promote(input, pinned ? Device::cpu : prototype.device, prototype.where));
    if (!edge.is_sets_) continue;
    if (set_count && *set_count != edge.set_count()) {
      throw GraphError(fmt::format("its lists of input sets differ in length: {} and {}",
                                   *set_count, edge.set_count()));
    }
    set_count = edge.set_count();
  }
  std::vector<Vertex> instances(set_count.value_or(1), prototype);
  for (const Keyword& keyword : keywords) apply_keyword(keyword, instances);
  if (edges.empty() && instances.front().argument_inputs.empty()) instances.front().scope = scope();

  Call call;
  call.subject_ = fmt::format("'{}' ({})", prototype.name, to_string(prototype.where));
  call.output_names_ = schema.outputs_of(instances.front());
  call.edges_.resize(call.output_names_.size());
  const int first = static_cast<int>(graph_.vertices.size());
  const int output_count = static_cast<int>(call.output_names_.size());
  for (std::size_t set = 0; set < instances.size(); ++set) {
    Vertex& vertex = instances[set];
    for (const Edge& edge : edges)
      vertex.inputs.push_back(edge.sources_[edge.is_sets_ ? set : 0].port);
    vertex.relation = first;
    if (set > 0) vertex.name += fmt::format(".{}", set);
    if (set > 0 && schema.shares_decision) vertex.decision = Port{first, output_count};
    check_call(schema, vertex);
    if (branch_ != 0) check_branch_allowed(schema, vertex);
    if (schema.look_at_data) {
      BoundNode bound{vertex, schemas_.at(vertex.op)};
      schema.look_at_data(bound);
      vertex.arguments = bound.vertex.arguments;
    }
    const int index = append(std::move(vertex)).vertex;
    for (int output = 0; output < output_count; ++output) {
      Edge& edge = call.edges_[output];
      edge.builder_ = self_;
      edge.is_sets_ = set_count.has_value();
      edge.sources_.push_back({Port{index, output}, branch_});
    }
  }
  return call;
}

Device GraphBuilder::device_of_inputs(const Schema& schema,
                                      const std::vector<Operand>& inputs) const {
  std::set<Device> devices;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const auto* edge = std::get_if<Edge>(&inputs[index].content);
    if (edge == nullptr || schema.pins_to_cpu(static_cast<int>(index))) continue;
    for (const auto& [port, branch, moved_to] : own(*edge).sources_) {
      devices.insert(moved_to.value_or(graph_.vertices[port.vertex].device));
    }
  }
  if (devices.contains(Device::gpu)) return Device::gpu;
  return devices.contains(Device::automatic) ? Device::automatic : Device::cpu;
}

void GraphBuilder::apply_keyword(const Keyword& keyword, std::vector<Vertex>& instances) {
  const auto& [name, operand] = keyword;
  if (const auto* literal = std::get_if<Value>(&operand.content)) {
    for (Vertex& vertex : instances) vertex.arguments[name] = *literal;
  } else if (const auto* per_set = std::get_if<PerSet>(&operand.content)) {
    if (per_set->values.size() != instances.size()) {
      throw GraphError(fmt::format("argument '{}' has {} values for {} input sets", name,
                                   per_set->values.size(), instances.size()));
    }
    for (std::size_t set = 0; set < instances.size(); ++set) {
      if (!per_set->values[set].is_null()) instances[set].arguments[name] = per_set->values[set];
    }
  } else {
    const Port port = single_port(promote(operand, Device::cpu, instances.front().where));
    for (Vertex& vertex : instances) vertex.argument_inputs[name] = port;
  }
}

Edge GraphBuilder::promote(const Operand& operand, Device device, const SourceLocation& where) {
  if (const auto* given = std::get_if<Edge>(&operand.content)) {
    Edge edge = own(*given);
    // Splitting comes first, so that only the branch's samples are moved.
    for (Edge::Source& source : edge.sources_) {
      const Port port = into_current_branch(source);
      source = {
          source.moved_to ? transfer(graph_.vertices, port, *source.moved_to, schemas_) : port,
          branch_};
    }
    return edge;
  }
  if (std::holds_alternative<PerSet>(operand.content)) {
    throw GraphError("only an argument can have a value per set");
  }
  const auto* literal = std::get_if<Value>(&operand.content);
  Vertex vertex{
      .name = automatic_name(kConstantOp),
      .op = kConstantOp,
      .where = where,
      .device = device,
      .arguments = constant_arguments(literal != nullptr ? literal_tensor(*literal)
                                                         : std::get<Tensor>(operand.content)),
      .scope = scope()};
  return append_source(std::move(vertex));
}

Edge GraphBuilder::append_source(Vertex vertex) {
  vertex.relation = static_cast<int>(graph_.vertices.size());
  Edge edge;
  edge.builder_ = self_;
  edge.sources_.push_back({append(std::move(vertex)), branch_});
  return edge;
}

const Edge& GraphBuilder::own(const Edge& edge) const {
  if (edge.builder_ != self_) throw GraphError("it was given data from another pipeline");
  return edge;  // NOLINT(bugprone-return-const-ref-from-parameter): no caller gives a temporary.
}

Port GraphBuilder::single_port(const Edge& edge) const {
  if (edge.set_count() != 1) {
    const std::string& name = graph_.vertices[edge.sources_.front().port.vertex].name;
    throw GraphError(
        fmt::format("'{0}' has {1} input sets; choose one, such as {0}.0", name, edge.set_count()));
  }
  return edge.sources_.front().port;
}

Port GraphBuilder::append(Vertex vertex) {
  if (std::ssize(graph_.vertices) >= limits::kVertices) {
    throw GraphError(
        fmt::format("the graph has more than the limit of {} operators", limits::kVertices));
  }
  graph_.vertices.push_back(std::move(vertex));
  return {static_cast<int>(graph_.vertices.size()) - 1, 0};
}

// A vertex's random draws depend on its name. Each operator is counted separately, so adding a call
// of one operator does not rename the calls of others and change their draws.
std::string GraphBuilder::automatic_name(const std::string& op) const {
  return fmt::format("{}_{}", op, std::ranges::count(graph_.vertices, op, &Vertex::op));
}

void GraphBuilder::output(const std::string& name, const Operand& operand,
                          const SourceLocation& where) {
  blaming(fmt::format("{}: output '{}'", to_string(where), name), [&] {
    if (branch_ != 0) throw GraphError("an output cannot be in a branch");
    if (std::ranges::count(graph_.outputs, name, &GraphOutput::name) > 0) {
      throw GraphError("the name is used twice");
    }
    graph_.outputs.push_back({name, single_port(promote(operand, Device::cpu, where))});
  });
  notify();
}

TensorSpec GraphBuilder::spec_of(const Edge& edge) const {
  Graph graph = graph_;
  graph.outputs = {{"edge", single_port(own(edge))}};
  const Plan plan = make_plan(std::move(graph), schemas_, {.optimize = false, .has_gpu = true});
  return plan.spec_of(plan.outputs.front().port);
}

Graph GraphBuilder::build(std::int64_t batch_size, std::uint64_t seed) const {
  Graph graph = graph_;
  graph.batch_size = batch_size;
  graph.seed = seed;
  check_structure(graph, schemas_);
  return graph;
}

}  // namespace headrace
