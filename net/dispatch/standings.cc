#include "net/dispatch/standings.h"

#include <algorithm>

namespace headrace::net {
namespace {

constexpr int kMostStrikes = 3;
constexpr Time kShortestDrop = std::chrono::seconds(10);
constexpr Time kLongestDrop = std::chrono::minutes(10);

}  // namespace

void Standings::lose(NodeId node) {
  present_.erase(node);
  trusted_.erase(node);
}

bool Standings::strike(NodeId node) { return ++records_[node].strikes >= kMostStrikes; }

std::optional<Time> Standings::drop(NodeId node, Time now) {
  if (is_dropped(node, now)) return std::nullopt;
  Record& record = records_[node];
  record.dropped_for = std::clamp(2 * record.dropped_for, kShortestDrop, kLongestDrop);
  record.dropped_until = now + record.dropped_for;
  return record.dropped_for;
}

bool Standings::is_dropped(NodeId node, Time now) const {
  const auto found = records_.find(node);
  return found != records_.end() && now < found->second.dropped_until;
}

}  // namespace headrace::net
