#include "graph/passes/sites.h"

#include <algorithm>
#include <map>
#include <optional>

namespace headrace {
namespace {

constexpr std::int64_t kTypicalFileBytes = 110'000;
constexpr std::int64_t kTypicalSide = 400;

bool is_cheap(const BoundNode& bound) {
  const Schema& schema = *bound.schema;
  return !schema.needs_whole_steps && (schema.light || schema.fusion == FusionRole::normalize ||
                                       schema.fusion == FusionRole::flip);
}

class SiteChooser {
 public:
  SiteChooser(const std::vector<BoundNode>& nodes, const std::vector<GraphOutput>& outputs)
      : nodes_(nodes),
        readers_(nodes.size()),
        is_output_(nodes.size()),
        sites_(nodes.size()),
        is_tail_(nodes.size()) {
    for (int index = 0; index < count(); ++index) {
      for (const Port port : nodes[index].node.sources()) readers_[port.node].push_back(index);
    }
    for (const GraphOutput& output : outputs) is_output_[output.port.node] = true;
  }

  std::vector<std::string> choose() {
    for (int index = count(); index-- > 0;) {
      sites_[index] = forced_site(index);
      const auto stays_near = [&](int reader) {
        return is_tail_[reader] || sites_[reader] == kLocalSite;
      };
      is_tail_[index] = !sites_[index] && is_cheap(nodes_[index]) &&
                        std::ranges::all_of(readers_[index], stays_near);
    }
    for (int index = 0; index < count(); ++index) {
      if (!sites_[index]) sites_[index] = free_site(index);
    }
    // What is made from nothing is made where it is used.
    for (int index = count(); index-- > 0;) {
      if (is_made_from_nothing(index) && !readers_[index].empty() &&
          nodes_[index].node.place.empty() && nodes_[index].node.device == Device::cpu) {
        sites_[index] = sites_[readers_[index].front()];
      }
    }
    return with_groups_together();
  }

 private:
  int count() const { return static_cast<int>(nodes_.size()); }

  bool is_made_from_nothing(int index) const {
    return is_cheap(nodes_[index]) && nodes_[index].schema->reach == Reach::nodes &&
           nodes_[index].node.inputs.empty() && nodes_[index].node.argument_inputs.empty();
  }

  // Its readers are done already.
  std::optional<std::string> forced_site(int index) const {
    const Node& node = nodes_[index].node;
    const bool can_travel = nodes_[index].schema->reach == Reach::nodes;
    if (!can_travel && !node.place.empty() && node.place != kLocalSite) {
      throw GraphError(node.describe() +
                       ": runs only in the consumer's process, so it cannot be placed on '" +
                       node.place + "'");
    }
    if (!node.place.empty()) return node.place;
    if (!can_travel) return kLocalSite;
    if (node.device != Device::gpu) return std::nullopt;
    // Device memory is of use only on the machine that has it.
    std::string site = is_output_[index] ? kLocalSite : kGpuLabel;
    for (const int reader : readers_[index]) {
      if (nodes_[reader].node.device == Device::gpu && site != kLocalSite)
        site = sites_[reader].value();
    }
    return site;
  }

  // Its sources are done already.
  std::string free_site(int index) const {
    const BoundNode& bound = nodes_[index];
    const std::vector<Port>& inputs = bound.node.inputs;
    if (inputs.empty() || !is_cheap(bound)) return kAnyNodeSite;
    std::int64_t growth = 0;
    for (const TensorSpec& spec : bound.outputs) growth += estimated_bytes(spec);
    for (const TensorSpec& spec : bound.inputs) growth -= estimated_bytes(spec);
    if (is_tail_[index] && growth > 0) return kLocalSite;
    return is_made_from_nothing(inputs[0].node) && !is_tail_[index]
               ? kAnyNodeSite
               : sites_[inputs[0].node].value();
  }

  // A group is local if any member is, and otherwise goes with its first.
  std::vector<std::string> with_groups_together() const {
    std::map<int, std::string> of_relation;
    for (int index = 0; index < count(); ++index) {
      const auto entry =
          of_relation.emplace(nodes_[index].node.relation, sites_[index].value()).first;
      if (sites_[index] == kLocalSite) entry->second = kLocalSite;
    }
    std::vector<std::string> sites;
    for (int index = 0; index < count(); ++index) {
      const int relation = nodes_[index].node.relation;
      sites.push_back(relation == kUnrelated ? sites_[index].value() : of_relation[relation]);
    }
    return sites;
  }

  const std::vector<BoundNode>& nodes_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_output_;
  std::vector<std::optional<std::string>> sites_;
  std::vector<bool> is_tail_;  // Cheap, and nothing after it must be remote.
};

}  // namespace

std::int64_t estimated_bytes(const TensorSpec& spec) {
  Shape shape = spec.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kVaries) shape[axis] = shape.rank() == 1 ? kTypicalFileBytes : kTypicalSide;
  }
  return std::min(shape.elements(), limits::kTensorBytes) * size_of(spec.dtype);
}

std::vector<std::string> choose_sites(const std::vector<BoundNode>& nodes,
                                      const std::vector<GraphOutput>& outputs) {
  return SiteChooser(nodes, outputs).choose();
}

}  // namespace headrace
