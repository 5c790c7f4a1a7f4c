// graph/passes/sites.cc gives each vertex a site. This file gathers the vertices whose site is
// remote into parts, and replaces each part by one run_graph vertex that holds it as a serialized
// graph. A part runs as a unit, so not all vertices of a site can share one. Here `mine` both needs
// and feeds remote vertices, and a single part would make a cycle:
//
//   vertex                                site       height
//   files = readers.file()                any node   3
//   photo = decoders.image(files.data)    any node   3
//   mine  = flip(photo), place: local     local      2
//   small = resize(mine)                  any node   1
//
// A vertex's height is how often its data changes site on the way to the consumer, and a part is
// all the vertices of one site and height. Parts are cut out one at a time, the highest first. An
// edge that enters a part becomes a feed, and one that leaves it becomes a fetch:
//
//   (part 0) = run_graph()        holds files and photo, and fetches photo
//   mine     = flip(photo)
//   (part 1) = run_graph(mine)    holds a feed named "(mine)" and small, and fetches small
//
// Now leave out `mine`, and place `small` on nodes labelled "big". The run_graph of part 0 then
// takes the site of its user, and is cut out again along with `small`. So it ends up inside part 1,
// and the big nodes get their photos straight from the other nodes.

#include "graph/passes/partition.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/build/constant.h"
#include "graph/build/validate.h"
#include "graph/passes/devices.h"
#include "graph/passes/prune_and_merge.h"
#include "graph/passes/sites.h"
#include "graph/serialize.h"

namespace headrace {
namespace {

// The height of each vertex: the number of changes of site on its way to the consumer, along the
// path that has the most. Every change lowers the height, so a path between two vertices of the
// same site and height never leaves that site. They can therefore be one part without making a
// cycle. The vertices of a relation group are raised to one height, which keeps them in one part.
std::vector<int> heights_of(const std::vector<Vertex>& vertices) {
  std::vector<int> heights(vertices.size());
  for (std::size_t index = 0; index < vertices.size(); ++index)
    heights[index] = vertices[index].place == kLocalSite ? 0 : 1;
  for (bool changed = true; changed;) {
    changed = false;
    std::map<int, int> of_relation;
    const auto raise = [&](int& height, int least) {
      changed = std::exchange(height, std::max(height, least)) < least || changed;
    };
    for (std::size_t index = 0; index < vertices.size(); ++index) {
      if (const int relation = vertices[index].relation; relation != kUnrelated)
        of_relation[relation] = std::max(of_relation[relation], heights[index]);
    }
    for (std::size_t index = vertices.size(); index-- > 0;) {
      const Vertex& vertex = vertices[index];
      raise(heights[index], of_relation[vertex.relation]);
      for (const Port port : vertex.sources())
        raise(heights[port.vertex],
              heights[index] + (vertices[port.vertex].place == vertex.place ? 0 : 1));
      if (heights[index] > limits::kParts)
        throw GraphError(
            fmt::format("{}: data changes place more than the limit of {} times after it",
                        vertex.describe(), limits::kParts));
    }
  }
  return heights;
}

// Returns the heights, after correcting the sites of run_graph vertices. One that took the site of
// a remote user can go inside that user's part only if they have the same height. If another user
// has raised it higher, it is moved back to the consumer, and the heights are found again.
std::vector<int> settle_heights(std::vector<Vertex>& vertices, const SchemaSet& schemas) {
  for (;;) {
    std::vector<int> heights = heights_of(vertices);
    std::set<int> stranded;
    for (int index = 0; index < std::ssize(vertices); ++index) {
      const Vertex& vertex = vertices[index];
      if (schemas.role_of(vertex) == Role::remote_part && vertex.place != kLocalSite)
        stranded.insert(index);
      for (const Port port : vertex.sources()) {
        if (heights[port.vertex] == heights[index]) stranded.erase(port.vertex);
      }
    }
    if (stranded.empty()) return heights;
    vertices[*stranded.rbegin()].place = kLocalSite;
  }
}

// Cuts one part out of a graph.
class Cut {
 public:
  Cut(const Graph& whole, const SchemaSet& schemas, std::set<int> members, int number)
      : whole_(whole),
        schemas_(schemas),
        bound_(bind_vertices(whole, schemas)),
        members_(std::move(members)) {
    const Vertex& first = whole.vertices[*members_.begin()];
    call_ = {.name = fmt::format("(part {})", number),
             .op = kRunGraphOp,
             .where = first.where,
             .relation = kUnrelated,
             .place = kLocalSite};
    if (!first.place.empty()) labels_.insert(first.place);
    for (const int index : members_) move_in(index);
  }

  // Returns the graph with one run_graph vertex in place of the members. `order` must list all
  // vertices so that the members are adjacent and each vertex comes after its sources.
  Graph rest(const std::vector<int>& order) {
    Graph rest{.batch_size = whole_.batch_size, .seed = whole_.seed};
    std::map<int, int> new_index;
    int call_index = -1;
    const auto redirect = [&](Port& port) {
      port = members_.contains(port.vertex) ? Port{call_index, fetch(port)}
                                            : Port{new_index.at(port.vertex), port.output};
    };
    for (const int index : order) {
      if (members_.contains(index) && call_index >= 0) continue;
      Vertex vertex = members_.contains(index) ? call_ : whole_.vertices[index];
      Vertex::visit_sources(vertex, redirect);
      (members_.contains(index) ? call_index : new_index[index]) =
          static_cast<int>(rest.vertices.size());
      // The run_graph takes the site of its first remote user. A later cut then puts it inside that
      // user's part, whose nodes fetch from this part's nodes directly.
      const auto reads_part = [&](Port port) { return port.vertex == call_index; };
      if (vertex.place != kLocalSite && std::ranges::any_of(vertex.sources(), reads_part) &&
          rest.vertices[call_index].place == kLocalSite) {
        rest.vertices[call_index].place = vertex.place;
      }
      rest.vertices.push_back(std::move(vertex));
    }
    for (GraphOutput output : whole_.outputs) {
      const Device device = whole_.vertices[output.port.vertex].device;
      redirect(output.port);
      if (rest.vertices[output.port.vertex].device != device) {
        output.port = transfer(rest.vertices, output.port, device, schemas_);
        rest.vertices[output.port.vertex].place = kLocalSite;
      }
      rest.outputs.push_back(output);
    }
    complete(rest.vertices[call_index]);
    return rest;
  }

 private:
  void move_in(int index) {
    Vertex vertex = whole_.vertices[index];
    Vertex::visit_sources(vertex, [&](Port& port) {
      port = members_.contains(port.vertex) ? Port{inner_index_.at(port.vertex), port.output}
                                            : feed(port);
    });
    if (vertex.device == Device::gpu) labels_.insert(kGpuLabel);
    call_.preserve = call_.preserve || is_kept(vertex, *bound_[index].schema);
    vertex.place.clear();
    inner_index_[index] = static_cast<int>(part_.vertices.size());
    part_.vertices.push_back(std::move(vertex));
  }

  Port feed(Port source) {
    const auto [entry, fresh] =
        feed_index_.emplace(source, static_cast<int>(part_.vertices.size()));
    if (fresh) {
      const TensorSpec& spec = bound_[source.vertex].outputs[source.output];
      feeds_.push_back(fmt::format("({})", port_name(bound_, source)));
      call_.inputs.push_back(source);
      part_.vertices.push_back(
          {.name = feeds_.back(),
           .op = kFeedOp,
           .where = whole_.vertices[source.vertex].where,
           .arguments = {{"dtype", name_of(spec.dtype)},
                         {"shape", std::vector(spec.shape.begin(), spec.shape.end())},
                         {"layout", spec.layout}},
           .relation = kUnrelated});
    }
    return {entry->second, 0};
  }

  int fetch(Port source) {
    const auto [entry, fresh] = fetch_index_.emplace(source, static_cast<int>(fetches_.size()));
    if (fresh) {
      fetches_.push_back(port_name(bound_, source));
      part_.outputs.push_back({fetches_.back(), {inner_index_.at(source.vertex), source.output}});
    }
    return entry->second;
  }

  void complete(Vertex& call) {
    // A part that runs only for its effects still needs an output, to report the samples that
    // failed.
    if (fetches_.empty()) {
      fetches_.emplace_back("(done)");
      part_.outputs.push_back({fetches_.back(), {static_cast<int>(part_.vertices.size()), 0}});
      part_.vertices.push_back({.name = fetches_.back(),
                                .op = kConstantOp,
                                .where = call.where,
                                .arguments = constant_arguments(literal_tensor(true)),
                                .relation = kUnrelated});
    }
    call.arguments = {{"graph", serialize(part_)},
                      {"feeds", feeds_},
                      {"fetches", fetches_},
                      {"labels", std::vector(labels_.begin(), labels_.end())}};
  }

  const Graph& whole_;
  const SchemaSet& schemas_;
  std::vector<BoundNode> bound_;
  std::set<int> members_;
  Graph part_;
  Vertex call_;
  std::set<std::string> labels_;
  std::map<int, int> inner_index_;
  std::map<Port, int> feed_index_;
  std::map<Port, int> fetch_index_;
  std::vector<std::string> feeds_;
  std::vector<std::string> fetches_;
};

}  // namespace

std::string port_name(const std::vector<BoundNode>& vertices, Port port) {
  const Vertex& source = vertices[port.vertex].vertex;
  const std::vector<std::string> outputs = vertices[port.vertex].schema->outputs_of(source);
  if (vertices[port.vertex].role() == Role::remote_part && source.relation == kUnrelated)
    return outputs[port.output];  // A cut has already named its outputs in this way.
  return outputs.size() == 1 ? source.name : source.name + "." + outputs[port.output];
}

void distribute(Graph& graph, const SchemaSet& schemas) {
  const std::vector<std::string> sites = choose_sites(bind_vertices(graph, schemas), graph.outputs);
  for (std::size_t index = 0; index < sites.size(); ++index)
    graph.vertices[index].place = sites[index];
  for (int number = 0;; ++number) {
    const std::vector<int> heights = settle_heights(graph.vertices, schemas);
    const auto key = [&](int index) {
      return std::pair(-heights[index], graph.vertices[index].place);
    };
    std::vector<int> order(graph.vertices.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, key);
    const auto first = std::ranges::find_if(
        order, [&](int index) { return graph.vertices[index].place != kLocalSite; });
    if (first == order.end()) return;
    if (number == limits::kParts)
      throw GraphError(fmt::format("the graph falls into more than the limit of {} remote parts",
                                   limits::kParts));
    const auto end =
        std::find_if(first, order.end(), [&](int index) { return key(index) != key(*first); });
    graph = Cut(graph, schemas, {first, end}, number).rest(order);
    place_on_devices(graph, schemas, false);
  }
}

}  // namespace headrace
