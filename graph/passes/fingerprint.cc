#include "graph/passes/fingerprint.h"

#include <set>

#include "core/hash.h"
#include "graph/passes/prune_and_merge.h"
#include "graph/passes/subgraph.h"

namespace headrace {

std::string fingerprint(const std::vector<BoundNode>& vertices,
                        const std::vector<GraphOutput>& outputs, const SchemaSet& schemas) {
  std::vector<std::string> hashes;
  std::multiset<std::string> effects;
  const auto add_source = [&](Hasher& hasher, Port port) {
    while (vertices[port.vertex].role() == Role::transfer)
      port = vertices[port.vertex].vertex.inputs[0];
    hasher.add_text(hashes[port.vertex]).add_number(port.output);
  };
  for (const BoundNode& bound : vertices) {
    const Vertex& vertex = bound.vertex;
    Hasher hasher;
    hasher.add_text(vertex.op).add_number(std::ssize(vertex.inputs));
    if (bound.schema->random)
      hasher.add_number(static_cast<std::int64_t>(bound.random_key.name_hash));
    for (const auto& [name, value] : vertex.arguments) {
      const ArgumentSpec& spec = bound.spec(name);
      if (bound.role() == Role::remote_part && name == "graph") {
        hasher.add_text(without_locations(value.get<std::string>(), schemas));
      } else if (!spec.location && value != spec.fallback) {
        hasher.add_text(name).add_text(to_string(value));
      }
    }
    for (const auto& [name, port] : vertex.argument_inputs) hasher.add_text(name);
    for (const Port port : vertex.sources()) add_source(hasher, port);
    hashes.push_back(hasher.hex());
    if (bound.schema->no_prune) effects.insert(hashes.back());
  }
  std::map<std::string, Port> by_name;
  for (const GraphOutput& output : outputs) by_name[output.name] = output.port;
  Hasher hasher;
  for (const auto& [name, port] : by_name) {
    add_source(hasher.add_text(name), port);
  }
  for (const std::string& effect : effects) hasher.add_text(effect);
  return hasher.hex();
}

}  // namespace headrace
