#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/tensor.h"
#include "graph/graph.h"
#include "graph/schema.h"

namespace headrace {

// The data that one output of a call gives: of one instance, or of one instance per input set.
class Edge {
 public:
  // Passing the result as an input runs the operator once for each of `members`.
  static Edge sets(const std::vector<Edge>& members);

  std::size_t set_count() const { return ports_.size(); }
  Edge set(std::size_t index) const;

  // The same data, moved to that device if it is not there.
  Edge gpu() const { return on(Device::gpu); }
  Edge cpu() const { return on(Device::cpu); }

 private:
  friend class GraphBuilder;

  struct Source {
    Port port;
    std::optional<Device> moved_to{};  // The transfer is added when the edge is used.
  };

  Edge on(Device device) const;

  std::uint64_t builder_id_ = 0;
  std::vector<Source> ports_;
  bool is_sets_ = false;
};

// The results of a call, grouped by output and then by input set.
class Call {
 public:
  std::size_t size() const { return edges_.size(); }
  const Edge& operator[](std::size_t index) const;
  const Edge& operator[](const std::string& output) const;
  // Throws GraphError unless the operator has exactly one output.
  const Edge& only() const;
  operator const Edge&() const { return only(); }
  Edge set(std::size_t index) const { return only().set(index); }
  Edge gpu() const { return only().gpu(); }
  Edge cpu() const { return only().cpu(); }

 private:
  friend class GraphBuilder;

  std::string subject_;
  std::vector<std::string> output_names_;
  std::vector<Edge> edges_;
};

// One value of an argument for each input set, such as a filter for images and one for masks.
struct PerSet {
  std::vector<Value> values{};
};

// What can be given as an input, an argument or an output.
struct Operand {
  Operand() = default;
  template <typename T>
    requires std::convertible_to<const T&, Value>
  Operand(const T& literal) : content(Value(literal)) {}
  Operand(std::initializer_list<Value> list) : content(Value(Value::List(list))) {}
  Operand(Tensor tensor) : content(std::move(tensor)) {}
  Operand(Edge edge) : content(std::move(edge)) {}
  Operand(const Call& call) : content(call.only()) {}
  Operand(PerSet values) : content(std::move(values)) {}

  std::variant<Value, Tensor, Edge, PerSet> content;
};

// A null value counts as not given.
struct Keyword {
  std::string name{};
  Operand operand{};
};

// An operator's name, with the arguments that all calls through this object share.
struct Op {
  Op(const char* name) : name(name) {}
  Op(std::string name, std::vector<Keyword> shared = {})
      : name(std::move(name)), shared(std::move(shared)) {}

  std::string name;
  std::vector<Keyword> shared;
};

struct CallOptions {
  std::string name{};              // By default the operator and a count, such as "flip_0".
  std::optional<Device> device{};  // By default where its inputs are.
  std::string place{};             // With a cluster: "local", or the label that a node must have.
  bool preserve = false;           // Run it even if no output needs it.
  bool merge_if_named = false;     // An explicit name otherwise keeps it apart from its duplicates.
};

// Defines a graph call by call. A refused call throws GraphError and leaves no trace.
class GraphBuilder {
 public:
  explicit GraphBuilder(SchemaSet schemas);

  Call add(const Op& op, const std::vector<Operand>& inputs = {},
           const std::vector<Keyword>& keywords = {}, const CallOptions& options = {},
           const SourceLocation& where = SourceLocation::here());

  void output(const std::string& name, const Operand& operand,
              const SourceLocation& where = SourceLocation::here());

  Graph build(std::int64_t batch_size, std::uint64_t seed = 0) const;

  // Deprecations met so far. Each is also logged.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  Call expand(Node prototype, const std::vector<Operand>& inputs,
              const std::vector<Keyword>& keywords, std::optional<Device> device);
  std::vector<Keyword> resolve_keywords(const Node& node, const std::vector<Keyword>& keywords);
  Device device_of_inputs(const Schema& schema, const std::vector<Operand>& inputs) const;
  void apply_keyword(const Keyword& keyword, std::vector<Node>& instances);
  Edge promote(const Operand& operand, Device device, const SourceLocation& where);
  const Edge& own(const Edge& edge) const;
  Port single_port(const Edge& edge) const;
  Port append(Node node);
  std::string automatic_name(const std::string& op) const;

  SchemaSet schemas_;
  std::uint64_t id_;
  Graph graph_;
  std::vector<std::string> warnings_;
};

}  // namespace headrace
