// Run one by one, image operators would each write a whole image for the next to read, and a
// decoder would decode pixels that a crop then throws away. This pass finds the chains of them that
// one kernel can run with the same result. It goes through the vertices in order. Each joins the
// chain of its first input if it may, and otherwise starts a new one:
//
//   0  files = readers.file()                               starts [0]
//   1  photo = decoders.image(files.data)                   starts [1]: a decoder always does
//   2  crop  = random_resized_crop(photo)                   joins  [1, 2]
//   3  coin  = random.coin_flip()                           starts [3]
//   4  image = crop_mirror_normalize(crop, mirror=coin)     joins  [1, 2, 4]
//
// The chains are then sorted as [0], [3], [1, 2, 4], since the last needs the coin. If `photo` were
// also an output, its pixels would have to exist, so the chains would be [1] and [2, 4].
//
// In a relation group, one vertex, the leader, may take a decision such as a crop's window, which
// the others follow. That adds edges between chains, which must not form a cycle.

#include "graph/passes/fusion.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/passes/prune_and_merge.h"

namespace headrace {
namespace {

using Chain = std::vector<int>;

// The kernel works in a fixed order: decode, crop, resample, crop and flip, then pad and normalize.
// Operators in any other order would round differently if they were fused. So nothing may follow
// padding or normalization, and a resample may follow only decoding and crops. The exception is
// a touch-up, which draws on the finished image.
bool keeps_kernel_order(const Chain& chain, FusionRole next,
                        const std::vector<BoundNode>& vertices) {
  if (next == FusionRole::none || next == FusionRole::decode) return false;
  return std::ranges::all_of(chain, [&](int index) {
    const BoundNode& member = vertices[index];
    const FusionRole role = member.fusion();
    const bool pads =
        member.has("out_of_bounds_policy") && member.text("out_of_bounds_policy") == "pad";
    if (role == FusionRole::none || role == FusionRole::touch_up) return false;
    if (next == FusionRole::touch_up) return true;
    if (role == FusionRole::normalize || pads) return false;
    return next != FusionRole::resample || role == FusionRole::decode || role == FusionRole::crop;
  });
}

// Sorts the chains so that each comes after those that it takes data from. Sorting by their first
// or last vertex is not enough. Take the vertices mask, photo, crop (of photo), crop.1 (of mask)
// and normalize (of crop), in that order. The chain [mask, crop.1] both starts and ends before
// [photo, crop, normalize], yet it must come second, since it follows the decision of `crop`.
std::vector<Chain> in_running_order(const std::vector<Chain>& chains,
                                    const std::vector<int>& chain_of,
                                    const std::vector<BoundNode>& vertices) {
  std::vector<std::vector<int>> users(chains.size());
  std::vector<int> unmet(chains.size());
  for (std::size_t index = 0; index < vertices.size(); ++index) {
    for (const Port port : vertices[index].vertex.sources()) {
      if (chain_of[port.vertex] == chain_of[index]) continue;
      users[chain_of[port.vertex]].push_back(chain_of[index]);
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
    for (const int user : users[chain]) {
      if (--unmet[user] == 0) ready.insert(user);
    }
  }
  return ordered;
}

}  // namespace

std::vector<Chain> fuse(const std::vector<BoundNode>& vertices,
                        const std::vector<GraphOutput>& outputs) {
  std::map<Port, int> users;
  for (const GraphOutput& output : outputs) ++users[output.port];
  for (const BoundNode& bound : vertices) {
    for (const Port port : bound.vertex.sources()) ++users[port];
  }

  std::vector<Chain> chains;
  std::vector<int> chain_of;
  // By vertex: it follows a decision, or depends on one that does.
  std::vector<bool> after_decision;
  for (const BoundNode& bound : vertices) {
    const Vertex& vertex = bound.vertex;
    const int index = static_cast<int>(chain_of.size());
    const auto waits = [&](Port port) { return after_decision[port.vertex]; };
    const std::vector<Port> sources = vertex.sources();
    after_decision.push_back(vertex.decision || std::ranges::any_of(sources, waits));

    const auto can_extend = [&](Port input) {
      const BoundNode& previous = vertices[input.vertex];
      const Chain& chain = chains[chain_of[input.vertex]];
      // A chain sends its decision, output 1 of the leader, only when the whole chain has run. If
      // it also had to wait for a decision, it could be waiting for something that needs its own.
      // So a chain with a leader takes no vertex that needs one.
      const bool leads = std::ranges::any_of(chain, [&](int member) {
        return users.contains({member, 1});
      });
      const bool needs_decision =
          vertex.decision || std::any_of(sources.begin() + 1, sources.end(), waits);
      return users[input] == 1 && !is_kept(previous.vertex, *previous.schema) &&
             previous.vertex.device == vertex.device && !(leads && needs_decision) &&
             keeps_kernel_order(chain, bound.fusion(), vertices);
    };
    if (!vertex.inputs.empty() && can_extend(vertex.inputs[0])) {
      chain_of.push_back(chain_of[vertex.inputs[0].vertex]);
    } else {
      chain_of.push_back(static_cast<int>(chains.size()));
      chains.emplace_back();
    }
    chains[chain_of.back()].push_back(index);
  }
  return in_running_order(chains, chain_of, vertices);
}

}  // namespace headrace
