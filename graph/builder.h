#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/tensor.h"
#include "graph/edge.h"
#include "graph/graph.h"
#include "graph/schema.h"

namespace headrace {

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
  std::string place{};    // With a cluster: "local", or the label that a node must have to run it.
  bool preserve = false;  // Run it even if no output needs it.
  // Lets it be merged with a duplicate although it has an explicit name.
  bool merge_if_named = false;
};

// Defines the operators of one branch of a conditional, and returns its results by name.
using BranchBody = std::function<std::vector<Keyword>()>;

// Follows a graph as it grows. Debug mode is one.
class BuildObserver {
 public:
  virtual ~BuildObserver() = default;

  // Called before each call is added. `subject` has only what identifies it: its name, operator and
  // source line.
  virtual void calling(const Vertex& subject, const std::vector<Operand>& inputs,
                       const std::vector<Keyword>& keywords) = 0;
  // Called after vertices were added. They are never taken back.
  virtual void grew(const Graph& graph) = 0;
};

// Defines a graph call by call. A refused call throws GraphError and leaves no trace.
class GraphBuilder {
 public:
  explicit GraphBuilder(SchemaSet schemas, BuildObserver* observer = nullptr);
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  ~GraphBuilder() { *self_ = nullptr; }

  Call add(const Op& op, const std::vector<Operand>& inputs = {},
           const std::vector<Keyword>& keywords = {}, const CallOptions& options = {},
           const SourceLocation& where = SourceLocation::here());

  // Evaluates a formula such as "sqrt($0) * $1" on `operands`.
  Edge compute(const std::string& formula, const std::vector<Operand>& operands,
               const CallOptions& options = {},
               const SourceLocation& where = SourceLocation::here());

  // Each sample takes the result of `then` if its predicate is not zero, and else of `otherwise`.
  // Both are called once, now. The operators that they add compute only their own samples.
  Edge cond(const Operand& predicate, const std::function<Operand()>& then,
            const std::function<Operand()>& otherwise,
            const SourceLocation& where = SourceLocation::here());
  // Like `cond`, with any number of results. Both branches must give them the same names.
  Call cond_many(const Operand& predicate, const BranchBody& then, const BranchBody& otherwise,
                 const std::string& name = "",
                 const SourceLocation& where = SourceLocation::here());
  // Like `cond_many`, for a caller that knows the results only once both branches have run.
  Call cond_late(const Operand& predicate, const std::function<void()>& then,
                 const std::function<void()>& otherwise,
                 const std::function<std::array<std::vector<Keyword>, 2>()>& results,
                 const std::string& name, const SourceLocation& where);
  // These give bool, and compute `right` only for the samples that `left` leaves undecided.
  Edge logical_and(const Operand& left, const std::function<Operand()>& right,
                   const SourceLocation& where = SourceLocation::here());
  Edge logical_or(const Operand& left, const std::function<Operand()>& right,
                  const SourceLocation& where = SourceLocation::here());

  void output(const std::string& name, const Operand& operand,
              const SourceLocation& where = SourceLocation::here());

  Graph build(std::int64_t batch_size, std::uint64_t seed = 0) const;

  // What is known so far about the samples on `edge`. It checks all that the edge depends on, and
  // takes the device `auto` for a GPU.
  TensorSpec spec_of(const Edge& edge) const;

  // What the next call of `op` is named, unless it is given a name.
  std::string automatic_name(const std::string& op) const;

  // Deprecations met so far. Each is also reported, by default to the log.
  const std::vector<std::string>& warnings() const { return warnings_; }
  void on_warning(std::function<void(std::string_view)> report) { report_ = std::move(report); }

 protected:
  const Graph& graph() const { return graph_; }
  // Throws GraphError if another builder made it.
  const Edge& own(const Edge& edge) const;
  // Turns `operand` into an edge of the current branch, by adding the splits, the transfer or the
  // constant that it needs. A new constant goes on `device`.
  Edge promote(const Operand& operand, Device device, const SourceLocation& where);
  Port single_port(const Edge& edge) const;
  // Adds a vertex with one output, whose samples count as the current branch's.
  Edge append_source(Vertex vertex);
  // A port on which only the samples of the current branch are present, for `Vertex::scope`.
  // Nothing outside a conditional.
  std::optional<Port> scope();
  void notify();

 private:
  class Visit;
  struct Branch {
    int parent = 0;
    int depth = 0;
    Port predicate{};  // Has a value for each sample of the parent branch.
    int side = 0;      // The output of a split that leads here.
    SourceLocation where{};
  };

  Call add_parts(const Schema& schema, std::vector<Operand> inputs,
                 const std::vector<Keyword>& keywords, const CallOptions& options,
                 const SourceLocation& where);
  Call expand(Vertex prototype, const std::vector<Operand>& inputs,
              const std::vector<Keyword>& keywords, std::optional<Device> device);
  std::vector<Keyword> resolve_keywords(const Vertex& vertex, const std::vector<Keyword>& keywords);
  Device device_of_inputs(const Schema& schema, const std::vector<Operand>& inputs) const;
  void apply_keyword(const Keyword& keyword, std::vector<Vertex>& instances);
  Port append(Vertex vertex);

  // Adds two branches within the current one, and returns their predicate.
  Edge fork(const Operand& predicate, const SourceLocation& where);
  // The results of branches `first` and `first + 1` as the inputs of a merge.
  std::vector<Operand> leave_branches(int first, const std::array<Operand, 2>& sides,
                                      const SourceLocation& where);
  Port into_current_branch(const Edge::Source& source);
  Port split(Port source, const Branch& branch);

  SchemaSet schemas_;
  BuildObserver* observer_;
  std::shared_ptr<GraphBuilder*> self_ = std::make_shared<GraphBuilder*>(this);
  Graph graph_;
  std::vector<Branch> branches_{1};  // The first is the whole pipeline.
  int branch_ = 0;
  std::vector<std::string> warnings_;
  std::function<void(std::string_view)> report_;
};

}  // namespace headrace
