#include "graph/edge.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/system/text.h"

namespace headrace {

Edge Edge::sets(const std::vector<Edge>& members) {
  if (members.empty()) throw GraphError("a list of input sets is empty");
  Edge result;
  result.builder_ = members.front().builder_;
  result.is_sets_ = true;
  for (const Edge& member : members) {
    if (member.is_sets_) throw GraphError("input sets cannot be nested");
    if (member.builder_ != result.builder_ || member.sources_.empty()) {
      throw GraphError("input sets must come from one pipeline");
    }
    result.sources_.push_back(member.sources_.front());
  }
  return result;
}

Edge Edge::set(std::size_t index) const {
  if (index >= sources_.size()) {
    throw GraphError(fmt::format("there is no input set {}; there are {}, counted from 0", index,
                                 sources_.size()));
  }
  Edge member;
  member.builder_ = builder_;
  member.sources_ = {sources_[index]};
  return member;
}

Edge Edge::on(Device device) const {
  Edge moved = *this;
  for (Source& source : moved.sources_) source.moved_to = device;
  return moved;
}

GraphBuilder& Edge::builder() const {
  if (!builder_ || *builder_ == nullptr)
    throw GraphError("the pipeline that this data belongs to is no longer being defined");
  return **builder_;
}

const Edge& Call::operator[](std::size_t index) const {
  if (index >= edges_.size()) throw GraphError(fmt::format("{} has no output {}", subject_, index));
  return edges_[index];
}

const Edge& Call::operator[](const std::string& output) const {
  const auto found = std::ranges::find(output_names_, output);
  if (found == output_names_.end()) {
    throw GraphError(fmt::format("{} has no output '{}'{}", subject_, output,
                                 suggestion(output, output_names_)));
  }
  return edges_[found - output_names_.begin()];
}

const Edge& Call::only() const {
  if (edges_.empty()) throw GraphError(fmt::format("{} has no outputs", subject_));
  if (edges_.size() > 1) {
    throw GraphError(fmt::format("{} has several outputs; choose from {}", subject_,
                                 fmt::join(output_names_, ", ")));
  }
  return edges_.front();
}

}  // namespace headrace
