#include "engine/job/order_seed.h"

#include <algorithm>
#include <optional>

#include "graph/serialize.h"

namespace headrace {
namespace {

bool has_order(const Schema& schema) { return schema.find_argument("random_shuffle") != nullptr; }

bool takes_order_seed(const Schema& schema) { return has_order(schema) && schema.random; }

// Returns the argument of that name, or null unless it was given and is a T.
template <typename T>
const T* given(const Vertex& vertex, const std::string& name) {
  const auto found = vertex.arguments.find(name);
  return found != vertex.arguments.end() && found->second.holds<T>() ? &found->second.get<T>()
                                                                     : nullptr;
}

std::optional<Graph> graph_within(const Vertex& vertex, const SchemaSet& schemas) {
  const auto* bytes =
      schemas.role_of(vertex) == Role::remote_part ? given<std::string>(vertex, "graph") : nullptr;
  return bytes != nullptr ? std::optional(deserialize(*bytes)) : std::nullopt;
}

}  // namespace

std::uint64_t own_order_seed(const Graph& graph, const SchemaSet& schemas) {
  // The graph may not have been validated yet, so its parts could be nested to any depth. A list of
  // work, unlike recursion, cannot overflow the stack.
  std::vector<Vertex> unseen = graph.vertices;
  while (!unseen.empty()) {
    const Vertex vertex = std::move(unseen.back());
    unseen.pop_back();
    const auto* seed = given<std::int64_t>(vertex, "seed");
    if (seed != nullptr && takes_order_seed(*schemas.at(vertex.op)))
      return static_cast<std::uint64_t>(*seed);
    if (std::optional<Graph> inner = graph_within(vertex, schemas))
      std::ranges::move(inner->vertices, std::back_inserter(unseen));
  }
  return graph.seed;
}

void impose_order_seed(BoundNode& node, std::uint64_t seed) {
  if (takes_order_seed(*node.schema)) node.random_key.seed = seed;
}

void impose_order_seed(Graph& graph, const SchemaSet& schemas, std::uint64_t seed) {
  for (Vertex& vertex : graph.vertices) {
    if (takes_order_seed(*schemas.at(vertex.op)))
      vertex.arguments["seed"] = static_cast<std::int64_t>(seed);
    if (std::optional<Graph> inner = graph_within(vertex, schemas)) {
      impose_order_seed(*inner, schemas, seed);
      vertex.arguments["graph"] = serialize(*inner);
    }
  }
}

}  // namespace headrace
