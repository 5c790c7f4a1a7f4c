#include "graph/fusion.h"

#include <algorithm>
#include <map>

#include "graph/passes.h"

namespace headrace {
namespace {

using Chain = std::vector<int>;

// The kernel's order is fixed: decode, crop, resample, crop and flip, then pad and normalize.
// A chain in another order would round differently.
bool keeps_kernel_order(const Chain& chain, FusionRole next, const std::vector<BoundNode>& nodes) {
  if (next == FusionRole::none || next == FusionRole::decode) return false;
  return std::ranges::all_of(chain, [&](int index) {
    const BoundNode& member = nodes[index];
    const FusionRole role = member.schema->fusion;
    const bool pads = member.has("out_of_bounds_policy") && member.text("out_of_bounds_policy") == "pad";
    if (role == FusionRole::none || role == FusionRole::normalize || pads) return false;
    return next != FusionRole::resample || role == FusionRole::decode || role == FusionRole::crop;
  });
}

}  // namespace

std::vector<Chain> fuse(const std::vector<BoundNode>& nodes, const std::vector<GraphOutput>& outputs) {
  std::map<Port, int> readers;
  for (const GraphOutput& output : outputs) ++readers[output.port];
  for (const BoundNode& bound : nodes) {
    for (const Port port : bound.node.sources()) ++readers[port];
  }

  std::vector<Chain> chains;
  std::vector<int> chain_of;
  std::vector<bool> after_decision;  // The node needs a shared decision, directly or not.
  for (const BoundNode& bound : nodes) {
    const Node& node = bound.node;
    const int index = static_cast<int>(chain_of.size());
    const auto waits = [&](Port port) { return after_decision[port.node]; };
    const std::vector<Port> sources = node.sources();
    after_decision.push_back(node.decision || std::ranges::any_of(sources, waits));

    const auto can_extend = [&](Port input) {
      const BoundNode& previous = nodes[input.node];
      const Chain& chain = chains[chain_of[input.node]];
      // A chain sends its decision only when it ends, so a chain that leads must never wait for one.
      const bool leads = std::ranges::any_of(chain, [&](int member) { return readers.contains({member, 1}); });
      const bool needs_decision = node.decision || std::any_of(sources.begin() + 1, sources.end(), waits);
      return readers[input] == 1 && !is_kept(previous.node, *previous.schema) &&
             previous.node.device == node.device && !(leads && needs_decision) &&
             keeps_kernel_order(chain, bound.schema->fusion, nodes);
    };
    if (node.inputs.size() == 1 && can_extend(node.inputs[0])) {
      chain_of.push_back(chain_of[node.inputs[0].node]);
    } else {
      chain_of.push_back(static_cast<int>(chains.size()));
      chains.emplace_back();
    }
    chains[chain_of.back()].push_back(index);
  }
  std::ranges::sort(chains, {}, [](const Chain& chain) { return chain.back(); });
  return chains;
}

}  // namespace headrace
