#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace headrace {

class GraphBuilder;

// One output of a call. If the call had several input sets, it has one source for each of them.
class Edge {
 public:
  struct Source {
    Port port;
    int branch = 0;                    // It has a value for the samples of this branch only.
    std::optional<Device> moved_to{};  // The transfer is added when the edge is used.
  };

  // Passing the result as an input runs the operator once for each of `members`.
  static Edge sets(const std::vector<Edge>& members);

  std::size_t set_count() const { return sources_.size(); }
  Edge set(std::size_t index) const;

  // The same data, moved to that device if it is not there.
  Edge gpu() const { return on(Device::gpu); }
  Edge cpu() const { return on(Device::cpu); }

  bool is_sets() const { return is_sets_; }
  const std::vector<Source>& sources() const { return sources_; }
  // The builder that made this edge. Throws GraphError if it has been destroyed.
  GraphBuilder& builder() const;

 private:
  friend class GraphBuilder;

  Edge on(Device device) const;

  std::shared_ptr<GraphBuilder*> builder_;  // Points to null once the builder is gone.
  std::vector<Source> sources_;
  bool is_sets_ = false;
};

// The results of a call, grouped by output and then by input set.
class Call {
 public:
  std::size_t size() const { return edges_.size(); }
  const Edge& operator[](std::size_t index) const;
  const Edge& operator[](const std::string& output) const;
  // Throws GraphError unless the operator has exactly one output.
  const Edge& only() const;
  operator const Edge&() const { return only(); }
  Edge set(std::size_t index) const { return only().set(index); }
  Edge gpu() const { return only().gpu(); }
  Edge cpu() const { return only().cpu(); }

 private:
  friend class GraphBuilder;

  std::string subject_;
  std::vector<std::string> output_names_;
  std::vector<Edge> edges_;
};

}  // namespace headrace
