// The part of GraphBuilder that makes conditionals. A graph has no control flow, yet each sample
// must be computed by only one branch. So every value that a branch reads from outside passes
// through a split, and every result through a merge. Take `if coin: rotate(photo, angle=uniform())
// else: photo`, on a step of three samples whose coins are 1, 0 and 1. A dash is an absent sample,
// which operators pass over:
//
//   split(photo, coin).true                [p0, -,  p2]
//   split(photo, coin).false               [-,  p1, - ]
//   angle = uniform()                      [a0, -,  a2]
//   turned = rotate(split.true, angle)     [r0, -,  r2]
//   merge(turned, split.false, coin)       [r0, p1, r2]
//
// Each edge remembers the branch that made it. A split is added when an inner branch first uses the
// edge, one for each level of nesting. `uniform` has no input that could tell it which samples are
// absent, so it gets split(coin, coin).true as its scope.

#include <fmt/format.h>

#include <algorithm>

#include "core/limits.h"
#include "graph/build/conditional.h"
#include "graph/builder.h"

namespace headrace {
namespace {

std::vector<std::string> names_of(const std::vector<Keyword>& results) {
  std::vector<std::string> names;
  names.reserve(results.size());
  for (const Keyword& result : results) names.push_back(result.name);
  return names;
}

}  // namespace

// Makes a branch the current one for as long as it lives.
class GraphBuilder::Visit {
 public:
  Visit(GraphBuilder& builder, int branch)
      : builder_(builder), outer_(std::exchange(builder.branch_, branch)) {}
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() { builder_.branch_ = outer_; }

 private:
  GraphBuilder& builder_;
  int outer_;
};

Edge GraphBuilder::cond(const Operand& predicate, const std::function<Operand()>& then,
                        const std::function<Operand()>& otherwise, const SourceLocation& where) {
  const auto alone = [](const std::function<Operand()>& body) {
    return [&body] { return std::vector<Keyword>{{"output", body()}}; };
  };
  return cond_many(predicate, alone(then), alone(otherwise), "", where);
}

Edge GraphBuilder::logical_and(const Operand& left, const std::function<Operand()>& right,
                               const SourceLocation& where) {
  return cond(
      left, [&] { return compute("bool($0)", {right()}, {}, where); }, [] { return false; }, where);
}

Edge GraphBuilder::logical_or(const Operand& left, const std::function<Operand()>& right,
                              const SourceLocation& where) {
  return cond(
      left, [] { return true; }, [&] { return compute("bool($0)", {right()}, {}, where); }, where);
}

Call GraphBuilder::cond_many(const Operand& predicate, const BranchBody& then,
                             const BranchBody& otherwise, const std::string& name,
                             const SourceLocation& where) {
  std::array<std::vector<Keyword>, 2> results;
  return cond_late(
      predicate, [&] { results[0] = then(); }, [&] { results[1] = otherwise(); },
      [&] { return results; }, name, where);
}

Call GraphBuilder::cond_late(const Operand& predicate, const std::function<void()>& then,
                             const std::function<void()>& otherwise,
                             const std::function<std::array<std::vector<Keyword>, 2>()>& results,
                             const std::string& name, const SourceLocation& where) {
  const std::string subject = fmt::format("{}: {}", to_string(where), name.empty() ? "cond" : name);
  const Edge choice = blaming(subject, [&] { return fork(predicate, where); });
  const int first = static_cast<int>(branches_.size()) - 2;
  for (const int side : {0, 1}) {
    const Visit visit(*this, first + side);
    side == 0 ? then() : otherwise();
  }
  const std::array both = results();
  const std::vector<Keyword>& if_true = both[0];
  const std::vector<Keyword>& if_false = both[1];

  Call call;
  call.subject_ = fmt::format("the conditional at {}", to_string(where));
  call.output_names_ = names_of(if_true);
  if (!std::ranges::is_permutation(call.output_names_, names_of(if_false))) {
    throw GraphError(fmt::format(
        "{}: its branches differ in their results: [{}] if true, and [{}] if false", subject,
        fmt::join(call.output_names_, ", "), fmt::join(names_of(if_false), ", ")));
  }
  for (const auto& [result, operand] : if_true) {
    const std::array sides = {operand,
                              std::ranges::find(if_false, result, &Keyword::name)->operand};
    const bool is_one_of_several = if_true.size() > 1;
    std::vector<Operand> inputs =
        blaming(is_one_of_several ? fmt::format("{}: result '{}'", subject, result) : subject,
                [&] { return leave_branches(first, sides, where); });
    inputs.emplace_back(choice);
    const CallOptions options{
        .name = is_one_of_several && !name.empty() ? fmt::format("{}.{}", name, result) : name,
        .merge_if_named = true};
    call.edges_.push_back(add(kMergeOp, inputs, {}, options, where));
  }
  return call;
}

Edge GraphBuilder::fork(const Operand& predicate, const SourceLocation& where) {
  const int depth = branches_[branch_].depth + 1;
  if (depth > limits::kBranchDepth)
    throw GraphError(
        fmt::format("conditionals are nested deeper than the limit of {}", limits::kBranchDepth));
  Edge choice = promote(predicate, Device::cpu, where);
  const Port port = single_port(choice);
  if (graph_.vertices[port.vertex].device == Device::gpu)
    throw GraphError("a predicate must be on the CPU; add .cpu() to it");
  for (const int side : {0, 1}) branches_.push_back({branch_, depth, port, side, where});
  return choice;
}

std::vector<Operand> GraphBuilder::leave_branches(int first, const std::array<Operand, 2>& sides,
                                                  const SourceLocation& where) {
  const Device device = device_of_inputs(*schemas_.at(kMergeOp), {sides[0], sides[1]});
  std::vector<Operand> inputs;
  for (const int side : {0, 1}) {
    const int outer = branch_;
    const Visit visit(*this, first + side);
    Edge edge = promote(sides[side], device, where);
    for (Edge::Source& source : edge.sources_) {
      if (device == Device::gpu && graph_.vertices[source.port.vertex].device == Device::cpu) {
        throw GraphError(
            fmt::format("its branches differ in device: only the one for {} is on the GPU; add "
                        ".gpu() or .cpu()",
                        side == 1));
      }
      // The merge is added in the outer branch, which could not otherwise use this edge.
      source.branch = outer;
    }
    inputs.emplace_back(std::move(edge));
  }
  return inputs;
}

// Passes `source` through one split for each branch between its own and the current one, outermost
// first. Throws GraphError if its branch does not enclose the current one.
Port GraphBuilder::into_current_branch(const Edge::Source& source) {
  std::vector<int> path;
  for (int branch = branch_; branch != source.branch; branch = branches_[branch].parent) {
    if (branch == 0) {
      throw GraphError(fmt::format(
          "'{}' was made in a branch of the conditional at {}, so other samples have no value for "
          "it; make it a result of that branch",
          graph_.vertices[source.port.vertex].name, to_string(branches_[source.branch].where)));
    }
    path.push_back(branch);
  }
  Port port = source.port;
  for (; !path.empty(); path.pop_back()) port = split(port, branches_[path.back()]);
  return port;
}

Port GraphBuilder::split(Port source, const Branch& branch) {
  const std::vector<Port> inputs = {source, branch.predicate};
  const auto existing = std::ranges::find_if(graph_.vertices, [&](const Vertex& vertex) {
    return vertex.relation == kUnrelated && vertex.inputs == inputs;
  });
  if (existing != graph_.vertices.end())
    return {static_cast<int>(existing - graph_.vertices.begin()), branch.side};
  const Port made = append({.name = fmt::format("(split {})", graph_.vertices.size()),
                            .op = kSplitOp,
                            .where = branch.where,
                            .device = graph_.vertices[source.vertex].device,
                            .inputs = inputs,
                            .relation = kUnrelated});
  return {made.vertex, branch.side};
}

std::optional<Port> GraphBuilder::scope() {
  if (branch_ == 0) return std::nullopt;
  return split(branches_[branch_].predicate, branches_[branch_]);
}

}  // namespace headrace
