#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/tensor.h"
#include "graph/value.h"

namespace headrace {

struct SourceLocation {
  std::string file{};
  int line = 0;

  // As a default argument, it gives the file and line of the caller.
  static SourceLocation here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
  bool operator==(const SourceLocation&) const = default;
};

std::string to_string(const SourceLocation& where);

// One output of one vertex. The vertices that take it are its users, and it is their source.
struct Port {
  int vertex = 0;
  int output = 0;

  auto operator<=>(const Port&) const = default;
};

// The relation of a vertex that no call made, such as a transfer or a split.
inline constexpr int kUnrelated = -1;

// One operator instance.
struct Vertex {
  std::string name{};
  std::string op{};
  SourceLocation where{};
  Device device = Device::cpu;
  std::vector<Port> inputs{};
  std::map<std::string, Value> arguments{};
  std::map<std::string, Port> argument_inputs{};
  // Set for a vertex in a branch that has no other source, such as a random number. It computes
  // only the samples that are present on this port.
  std::optional<Port> scope{};

  // One call on several input sets, such as an image and its mask, makes a vertex for each set.
  // These form a relation group: they have the same `relation`, and the same `random_name`, which
  // keys their random draws.
  int relation = 0;
  std::string random_name{};
  // Set if this vertex follows a decision, such as a crop's window, that the first vertex of its
  // group takes. That leader sends it on an extra output, after its declared ones.
  std::optional<Port> decision{};

  // With a cluster: "local", or the label that a node must have. Empty leaves it to the planner.
  std::string place{};

  bool preserve = false;
  bool mergeable = true;

  // Visits the inputs, then the argument inputs by name, the scope and the decision. Operators find
  // their data by this order.
  template <typename Self, typename Visitor>
  static void visit_sources(Self& vertex, const Visitor& visitor) {
    for (auto& port : vertex.inputs) visitor(port);
    for (auto& [name, port] : vertex.argument_inputs) visitor(port);
    if (vertex.scope) visitor(*vertex.scope);
    if (vertex.decision) visitor(*vertex.decision);
  }
  std::vector<Port> sources() const;

  // For example "train.yaml:12: cropped (random_resized_crop)". Every message about the vertex
  // starts with this.
  std::string describe() const;

  bool operator==(const Vertex&) const = default;
};

struct GraphOutput {
  std::string name{};
  Port port{};

  bool operator==(const GraphOutput&) const = default;
};

// A pipeline's definition: plain data, in which every vertex comes after its sources.
struct Graph {
  std::vector<Vertex> vertices{};
  std::vector<GraphOutput> outputs{};
  std::int64_t batch_size = 1;
  std::uint64_t seed = 0;

  bool operator==(const Graph&) const = default;
};

// Runs `action`, and puts `subject` before the message of any Error that it throws.
template <typename Action>
decltype(auto) blaming(const std::string& subject, const Action& action) {
  try {
    return action();
  } catch (const MachineError& error) {
    throw MachineError(subject + ": " + error.what());
  } catch (const Error& error) {
    throw GraphError(subject + ": " + error.what());
  }
}

}  // namespace headrace
