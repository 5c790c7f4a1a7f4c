#include "graph/passes/subgraph.h"

#include <fmt/format.h>

#include <filesystem>

#include "graph/build/validate.h"
#include "graph/passes/devices.h"
#include "graph/serialize.h"

namespace headrace {
namespace {

// Applies `change` to every vertex, including those of inner graphs and those that no output needs.
template <typename Change>
void change_all_vertices(Graph& graph, const SchemaSet& schemas, const Change& change,
                         int depth = 0) {
  if (depth > limits::kParts)
    throw GraphError(fmt::format("graphs are nested deeper than the limit of {}", limits::kParts));
  for (Vertex& vertex : graph.vertices) {
    change(vertex);
    const auto held = vertex.arguments.find("graph");
    if (schemas.role_of(vertex) != Role::remote_part || held == vertex.arguments.end() ||
        !held->second.holds<std::string>())
      continue;
    Graph inner = deserialize(held->second.get<std::string>());
    change_all_vertices(inner, schemas, change, depth + 1);
    held->second = serialize(inner);
  }
}

bool is_location(const Schema& schema, const std::string& argument) {
  const ArgumentSpec* spec = schema.find_argument(argument);
  return spec != nullptr && spec->location;
}

// Makes a path absolute if it exists. A pattern such as "shards/*.tar" counts as existing if the
// folder before its first wildcard does.
std::string anchored(const std::string& text) {
  const std::size_t wildcard = text.find_first_of("*?[{");
  const std::string known =
      wildcard == std::string::npos ? text : text.substr(0, text.rfind('/', wildcard) + 1);
  std::error_code absent;
  if (!std::filesystem::exists(known, absent) && !std::filesystem::exists(text, absent))
    return text;
  return std::filesystem::absolute(text);
}

Value changed(const Value& location, const ChangeLocation& change) {
  if (location.holds<std::string>()) return change(location.get<std::string>());
  if (!location.holds<Value::List>()) return location;
  Value::List items = location.get<Value::List>();
  for (Value& item : items) item = changed(item, change);
  return items;
}

}  // namespace

void move_outputs_to_cpu(Graph& graph, const SchemaSet& schemas) {
  check_structure(graph, schemas);
  for (GraphOutput& output : graph.outputs) {
    if (graph.vertices[output.port.vertex].device != Device::cpu)
      output.port = transfer(graph.vertices, output.port, Device::cpu, schemas);
  }
}

Graph fed_graph_of(const BoundNode& run_graph, const SchemaSet& schemas) {
  Graph graph = deserialize(run_graph.text("graph"));
  const std::vector<std::string> feeds = run_graph.list<std::string>("feeds");
  for (std::size_t index = 0; index < std::min(feeds.size(), run_graph.inputs.size()); ++index) {
    const auto feed = std::ranges::find(graph.vertices, feeds[index], &Vertex::name);
    if (feed == graph.vertices.end() || schemas.role_of(*feed) != Role::feed) continue;
    const TensorSpec& input = run_graph.inputs[index];
    if (!input.layout.empty()) feed->arguments.emplace("layout", input.layout);
    if (input.meaning != Meaning::none) feed->arguments.emplace("meaning", name_of(input.meaning));
  }
  return graph;
}

Graph subgraph_of(const BoundNode& run_graph, const SchemaSet& schemas) {
  Graph graph = fed_graph_of(run_graph, schemas);
  move_outputs_to_cpu(graph, schemas);
  return graph;
}

void change_locations(Graph& graph, const SchemaSet& schemas, const ChangeLocation& change) {
  change_all_vertices(graph, schemas, [&](Vertex& vertex) {
    const Schema& schema = *schemas.at(vertex.op);
    for (auto& [name, value] : vertex.arguments) {
      if (schema.reach == Reach::nodes && is_location(schema, name)) value = changed(value, change);
    }
  });
}

void anchor_paths(Graph& graph, const SchemaSet& schemas) {
  change_locations(graph, schemas, anchored);
}

std::string without_locations(const std::string& subgraph, const SchemaSet& schemas) {
  Graph graph = deserialize(subgraph);
  change_all_vertices(graph, schemas, [&](Vertex& vertex) {
    vertex.where = {};
    vertex.place.clear();
    std::erase_if(vertex.arguments, [&](const auto& argument) {
      return is_location(*schemas.at(vertex.op), argument.first);
    });
  });
  return serialize(graph);
}

}  // namespace headrace
