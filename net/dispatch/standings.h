#pragma once

#include <map>
#include <optional>
#include <set>

#include "net/dispatch/ledger.h"

namespace headrace::net {

// What a job thinks of each node that has joined it.
//
// A node is on trial at first. It is trusted once it has matched a trusted node on a step, and
// stays so until its connection ends. It is dropped for a while when it lacks a file that another
// has, or keeps failing steps that others can do. A dropped node stays connected: it still checks
// bad samples, and gets steps if no other node is left.
class Standings {
 public:
  void join(NodeId node) { present_.insert(node); }
  // The node takes no new steps, but may still answer those that it has.
  void leave(NodeId node) { present_.erase(node); }
  void lose(NodeId node);
  // The nodes that have joined, and have neither left nor been lost.
  const std::set<NodeId>& present() const { return present_; }

  void trust(NodeId node) { trusted_.insert(node); }
  bool is_trusted(NodeId node) const { return trusted_.contains(node); }

  void note_success(NodeId node) { records_[node].strikes = 0; }
  // Notes that the node failed a step which another then computed. Returns whether that has
  // happened so often in a row that it should be dropped.
  bool strike(NodeId node);
  // Drops the node, and returns for how long. The time doubles with each drop, up to a limit.
  // Returns nothing if the node is dropped already.
  std::optional<Time> drop(NodeId node, Time now);
  bool is_dropped(NodeId node, Time now) const;

 private:
  struct Record {
    int strikes = 0;
    Time dropped_for{};
    Time dropped_until{};
  };

  std::set<NodeId> present_;
  std::set<NodeId> trusted_;
  std::map<NodeId, Record> records_;
};

}  // namespace headrace::net
