#include "graph/passes/expression_fusion.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/limits.h"
#include "graph/formula/expression.h"

namespace headrace {
namespace {

// Well below the limit of a formula, which also counts parentheses.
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
  // A cast becomes a formula when it absorbs one, so `bound_` may tell what a vertex was.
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
    // An error must still name the line that has the division.
    const bool keeps_blame = !can_fail(inner) || source.where == user.where;
    return users_.at(source_index).size() == 1 && !source.preserve && !source.inputs.empty() &&
           inner.operation != Operation::literal &&
           (role_of(source_index) == Role::formula || role_of(user_index) == Role::formula) &&
           source.device == user.device && source.place == user.place && costs_no_more &&
           keeps_blame;
  }

  // Takes `inputs[input]` out, and adds those of `inner_inputs` that are new.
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
