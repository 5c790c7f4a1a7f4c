#include "graph/passes/fusion.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/passes/passes.h"

namespace headrace {
namespace {

using Chain = std::vector<int>;

// The kernel's order is fixed: decode, crop, resample, crop and flip, then pad and normalize.
// A chain in another order would round differently.
bool keeps_kernel_order(const Chain& chain, FusionRole next, const std::vector<BoundNode>& nodes) {
  if (next == FusionRole::none || next == FusionRole::decode) return false;
  return std::ranges::all_of(chain, [&](int index) {
    const BoundNode& member = nodes[index];
    const FusionRole role = member.fusion();
    const bool pads =
        member.has("out_of_bounds_policy") && member.text("out_of_bounds_policy") == "pad";
    if (role == FusionRole::none || role == FusionRole::normalize || pads) return false;
    return next != FusionRole::resample || role == FusionRole::decode || role == FusionRole::crop;
  });
}

// A follower's chain can both start and end before its leader's, so no simple sort will do.
std::vector<Chain> in_running_order(const std::vector<Chain>& chains,
                                    const std::vector<int>& chain_of,
                                    const std::vector<BoundNode>& nodes) {
  std::vector<std::vector<int>> readers(chains.size());
  std::vector<int> unmet(chains.size());
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for (const Port port : nodes[index].node.sources()) {
      if (chain_of[port.node] == chain_of[index]) continue;
      readers[chain_of[port.node]].push_back(chain_of[index]);
      ++unmet[chain_of[index]];
    }
  }
  std::set<int> ready;
  for (int chain = 0; chain < std::ssize(chains); ++chain) {
    if (unmet[chain] == 0) ready.insert(chain);
  }
  std::vector<Chain> ordered;
  while (!ready.empty()) {
    const int chain = ready.extract(ready.begin()).value();
    ordered.push_back(chains[chain]);
    for (const int reader : readers[chain]) {
      if (--unmet[reader] == 0) ready.insert(reader);
    }
  }
  return ordered;
}

}  // namespace

std::vector<Chain> fuse(const std::vector<BoundNode>& nodes,
                        const std::vector<GraphOutput>& outputs) {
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
      // A chain sends its decision only when it ends, so a chain that leads must never wait for
      // one.
      const bool leads = std::ranges::any_of(chain, [&](int member) {
        return readers.contains({member, 1});
      });
      const bool needs_decision =
          node.decision || std::any_of(sources.begin() + 1, sources.end(), waits);
      return readers[input] == 1 && !is_kept(previous.node, *previous.schema) &&
             previous.node.device == node.device && !(leads && needs_decision) &&
             keeps_kernel_order(chain, bound.fusion(), nodes);
    };
    if (!node.inputs.empty() && can_extend(node.inputs[0])) {
      chain_of.push_back(chain_of[node.inputs[0].node]);
    } else {
      chain_of.push_back(static_cast<int>(chains.size()));
      chains.emplace_back();
    }
    chains[chain_of.back()].push_back(index);
  }
  return in_running_order(chains, chain_of, nodes);
}

}  // namespace headrace
