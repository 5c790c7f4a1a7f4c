// Chooses where each vertex runs when a job has nodes. The aim is to take heavy work off the
// consumer without sending more bytes than needed. For example:
//
//   vertex                                              bytes per sample   site
//   files = readers.file()                              110,000, guessed   any node
//   photo = decoders.image(files.data)                  480,000, guessed   any node
//   crop  = random_resized_crop(photo, size=224)        150,528            any node
//   coin  = random.coin_flip()                          4                  local
//   image = crop_mirror_normalize(crop, mirror=coin)    602,112            local
//
//   1. Going backwards, it settles the sites that are forced, such as by `place` or by a GPU. It
//      also finds the tail: the cheap vertices whose users are all local or in the tail. Here no
//      site is forced, and the tail is `image` and `coin`.
//   2. Going forwards, it sends heavy vertices and those without inputs to any node. A cheap vertex
//      stays with its first input, unless it is in the tail and makes the data larger. `image`
//      does, so it is local, and a quarter as many bytes cross the network.
//   3. A cheap vertex that takes no data moves to its first user, so `coin` becomes local.
//   4. The vertices of each relation group are brought to one site.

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
  return !schema.needs_whole_steps && (schema.light || schema.fusion >= FusionRole::normalize ||
                                       schema.fusion == FusionRole::flip);
}

class SiteChooser {
 public:
  SiteChooser(const std::vector<BoundNode>& vertices, const std::vector<GraphOutput>& outputs)
      : vertices_(vertices),
        users_(vertices.size()),
        is_output_(vertices.size()),
        sites_(vertices.size()),
        is_tail_(vertices.size()) {
    for (int index = 0; index < count(); ++index) {
      for (const Port port : vertices[index].vertex.sources()) users_[port.vertex].push_back(index);
    }
    for (const GraphOutput& output : outputs) is_output_[output.port.vertex] = true;
  }

  std::vector<std::string> choose() {
    for (int index = count(); index-- > 0;) {
      sites_[index] = forced_site(index);
      const auto stays_near = [&](int user) {
        return is_tail_[user] || sites_[user] == kLocalSite;
      };
      is_tail_[index] = !sites_[index] && is_cheap(vertices_[index]) &&
                        std::ranges::all_of(users_[index], stays_near);
    }
    for (int index = 0; index < count(); ++index) {
      if (!sites_[index]) sites_[index] = free_site(index);
    }
    // A constant or a random number comes out the same anywhere, so it is computed at the site of
    // its first user instead of being sent there.
    for (int index = count(); index-- > 0;) {
      if (is_made_from_nothing(index) && !users_[index].empty() &&
          vertices_[index].vertex.place.empty() && vertices_[index].vertex.device == Device::cpu) {
        sites_[index] = sites_[users_[index].front()];
      }
    }
    return with_groups_together();
  }

 private:
  int count() const { return static_cast<int>(vertices_.size()); }

  bool is_made_from_nothing(int index) const {
    return is_cheap(vertices_[index]) && vertices_[index].schema->reach == Reach::nodes &&
           vertices_[index].vertex.inputs.empty() &&
           vertices_[index].vertex.argument_inputs.empty();
  }

  // The site of a vertex that has no choice, or nothing. Call it for the vertex's users first.
  std::optional<std::string> forced_site(int index) const {
    const Vertex& vertex = vertices_[index].vertex;
    const bool can_travel = vertices_[index].schema->reach == Reach::nodes ||
                            vertex.arguments.contains(kProgramArgument);
    if (!can_travel && !vertex.place.empty() && vertex.place != kLocalSite) {
      throw GraphError(vertex.describe() +
                       ": runs only in the consumer's process, so it cannot be placed on '" +
                       vertex.place + "'");
    }
    if (!vertex.place.empty()) return vertex.place;
    if (!can_travel) return kLocalSite;
    if (vertex.device != Device::gpu) return std::nullopt;
    // Data on a GPU cannot cross the network, so the vertex must be with its users on the GPU, and
    // at the consumer if it is an output. Otherwise any node with a GPU will do.
    std::string site = is_output_[index] ? kLocalSite : kGpuLabel;
    for (const int user : users_[index]) {
      if (vertices_[user].vertex.device == Device::gpu && site != kLocalSite)
        site = sites_[user].value();
    }
    return site;
  }

  // The best site for a vertex that has a choice. Its sources must have their sites already.
  std::string free_site(int index) const {
    const BoundNode& bound = vertices_[index];
    const std::vector<Port>& inputs = bound.vertex.inputs;
    if (inputs.empty() || !is_cheap(bound)) return kAnyNodeSite;
    std::int64_t growth = 0;
    for (const TensorSpec& spec : bound.outputs) growth += estimated_bytes(spec);
    for (const TensorSpec& spec : bound.inputs) growth -= estimated_bytes(spec);
    if (is_tail_[index] && growth > 0) return kLocalSite;
    return is_made_from_nothing(inputs[0].vertex) && !is_tail_[index]
               ? kAnyNodeSite
               : sites_[inputs[0].vertex].value();
  }

  // Gives all vertices of a relation group one site: local if any of them is local, and otherwise
  // that of the first.
  std::vector<std::string> with_groups_together() const {
    std::map<int, std::string> of_relation;
    for (int index = 0; index < count(); ++index) {
      const auto entry =
          of_relation.emplace(vertices_[index].vertex.relation, sites_[index].value()).first;
      if (sites_[index] == kLocalSite) entry->second = kLocalSite;
    }
    std::vector<std::string> sites;
    for (int index = 0; index < count(); ++index) {
      const int relation = vertices_[index].vertex.relation;
      sites.push_back(relation == kUnrelated ? sites_[index].value() : of_relation[relation]);
    }
    return sites;
  }

  const std::vector<BoundNode>& vertices_;
  std::vector<std::vector<int>> users_;
  std::vector<bool> is_output_;
  std::vector<std::optional<std::string>> sites_;
  std::vector<bool> is_tail_;  // By vertex: it is cheap, and its users are local or in the tail.
};

}  // namespace

std::int64_t estimated_bytes(const TensorSpec& spec) {
  Shape shape = spec.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kVaries) shape[axis] = shape.rank() == 1 ? kTypicalFileBytes : kTypicalSide;
  }
  return std::min(shape.elements(), limits::kTensorBytes) * size_of(spec.dtype);
}

std::vector<std::string> choose_sites(const std::vector<BoundNode>& vertices,
                                      const std::vector<GraphOutput>& outputs) {
  return SiteChooser(vertices, outputs).choose();
}

}  // namespace headrace
