// Each arithmetic operation in a pipeline starts as a vertex of its own, which would take a pass
// over the data and a buffer for its result. This pass joins them into one formula. It goes through
// the graph in order, and each vertex absorbs the formulas of its sources:
//
//   real    = cast(photo, dtype=float32)
//   centred = "$0 - 128" of (real)            becomes  "float32($0) - 128" of (photo)
//   scaled  = "$0 * $1" of (gain, centred)    becomes  "$0 * (float32($1) - 128)" of (gain, photo)
//
// `real` and `centred` then have no users, and pruning drops them. If `centred` were also an
// output, `scaled` would not absorb it, since it would be computed twice. Every term keeps its
// dtype, so no result changes.

#include "graph/passes/expression_fusion.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/limits.h"
#include "graph/formula/expression.h"

namespace headrace {
namespace {

// Well below limits::kFormulaParts, since the fused text is parsed again and that limit also counts
// parentheses.
constexpr int kMostFusedTerms = 200;

bool can_fail(const Term& term) {
  return needs_divisor(term.operation) || std::ranges::any_of(term.operands, can_fail);
}

class Fuser {
 public:
  Fuser(Graph& graph, const std::vector<BoundNode>& bound, const SchemaSet& schemas)
      : vertices_(graph.vertices), bound_(bound), schemas_(schemas) {
    for (const GraphOutput& output : graph.outputs) users_[output.port.vertex].insert(-1);
    for (int index = 0; index < std::ssize(vertices_); ++index) {
      for (const Port port : vertices_[index].sources()) users_[port.vertex].insert(index);
    }
  }

  void absorb_sources(int user) {
    Vertex& vertex = vertices_[user];
    std::optional<Term> formula = formula_of(user);
    if (!formula) return;
    // From the back, since absorbing an input moves those after it.
    for (std::size_t input = vertex.inputs.size(); input-- > 0;) {
      const int source = vertex.inputs[input].vertex;
      const std::optional<Term> inner = formula_of(source);
      if (!inner || !suits(source, *inner, user)) continue;
      std::vector<Port> inputs = vertex.inputs;
      Term fused = substitute(*formula, input, *inner, vertices_[source].inputs, inputs);
      if (fused.size() > kMostFusedTerms || std::ssize(inputs) > limits::kFormulaInputs) continue;
      formula = std::move(fused);
      vertex.op = kExpressionOp;
      vertex.arguments = {{"formula", to_string(*formula)}};
      vertex.inputs = std::move(inputs);
    }
  }

 private:
  // Asks the current vertex and not `bound_`, which is out of date for a cast that has absorbed an
  // expression and so has become one.
  Role role_of(int index) const { return schemas_.role_of(vertices_[index]); }

  std::optional<Term> formula_of(int index) const {
    if (role_of(index) == Role::formula)
      return parse_formula(vertices_[index].arguments.at("formula").get<std::string>());
    if (role_of(index) != Role::cast) return std::nullopt;
    return Term{.operation = Operation::cast,
                .operands = Term::inputs(1),
                .cast_to = bound_[index].outputs[0].dtype};
  }

  bool suits(int source_index, const Term& inner, int user_index) const {
    const Vertex& source = vertices_[source_index];
    const Vertex& user = vertices_[user_index];
    const Shape& shape = bound_[source_index].outputs[0].shape;
    // A smaller result would be computed again for every element that it is broadcast to.
    const bool costs_no_more = shape.rank() == 0 || shape == bound_[user_index].outputs[0].shape;
    // A division can fail at run time, and the error names the line of the vertex that ran it. So
    // it is moved only into a vertex from the same line.
    const bool keeps_blame = !can_fail(inner) || source.where == user.where;
    return users_.at(source_index).size() == 1 && !source.preserve && !source.inputs.empty() &&
           inner.operation != Operation::literal &&
           (role_of(source_index) == Role::formula || role_of(user_index) == Role::formula) &&
           source.device == user.device && source.place == user.place && costs_no_more &&
           keeps_blame;
  }

  // Returns `outer` with `inner` in place of its input number `input`. That input is removed from
  // `inputs`, those of `inner_inputs` that it lacks are appended, and the result is numbered to
  // match.
  static Term substitute(const Term& outer, std::size_t input, const Term& inner,
                         const std::vector<Port>& inner_inputs, std::vector<Port>& inputs) {
    inputs.erase(inputs.begin() + static_cast<std::ptrdiff_t>(input));
    std::vector<Term> for_outer = Term::inputs(inputs.size());
    std::vector<Term> for_inner;
    for (const Port port : inner_inputs) {
      const auto index = std::ranges::find(inputs, port) - inputs.begin();
      if (index == std::ssize(inputs)) inputs.push_back(port);
      for_inner.push_back(Term::of_input(static_cast<int>(index)));
    }
    for_outer.insert(for_outer.begin() + static_cast<std::ptrdiff_t>(input),
                     inner.with_inputs(for_inner));
    return outer.with_inputs(for_outer);
  }

  std::vector<Vertex>& vertices_;
  const std::vector<BoundNode>& bound_;
  const SchemaSet& schemas_;
  std::map<int, std::set<int>> users_;
};

}  // namespace

bool fuse_expressions(Graph& graph, const std::vector<BoundNode>& bound, const SchemaSet& schemas) {
  Fuser fuser(graph, bound, schemas);
  for (int index = 0; index < std::ssize(graph.vertices); ++index) fuser.absorb_sources(index);
  return !std::ranges::equal(graph.vertices, bound, {}, &Vertex::inputs,
                             [](const BoundNode& before) { return before.vertex.inputs; });
}

}  // namespace headrace
