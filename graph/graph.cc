#include "graph/graph.h"

#include <fmt/format.h>

namespace headrace {

std::string to_string(const SourceLocation& where) {
  return fmt::format("{}:{}", where.file, where.line);
}

std::vector<Port> Vertex::sources() const {
  std::vector<Port> ports;
  visit_sources(*this, [&](Port port) { ports.push_back(port); });
  return ports;
}

std::string Vertex::describe() const {
  return fmt::format("{}: {} ({})", to_string(where), name, op);
}

}  // namespace headrace
