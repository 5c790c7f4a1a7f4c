#pragma once

#include <map>
#include <optional>
#include <set>

#include "net/dispatch/ledger.h"

namespace headrace::net {

// What a job thinks of each node that has joined it.
//
// A node is trusted once it has matched a trusted node on a step, and until its connection ends. It
// is dropped when it lacks a file that another has, or keeps failing steps that others can do. A
// dropped node stays connected: it still confirms bad samples, and is used if no other is left.
class Standings {
 public:
  void join(NodeId node) { present_.insert(node); }
  // It may still answer for the steps that it has.
  void leave(NodeId node) { present_.erase(node); }
  void lose(NodeId node);
  // Those that take steps.
  const std::set<NodeId>& present() const { return present_; }

  void trust(NodeId node) { trusted_.insert(node); }
  bool is_trusted(NodeId node) const { return trusted_.contains(node); }

  void note_success(NodeId node) { records_[node].strikes = 0; }
  // It failed a step that another node then did. Returns whether that has happened too often.
  bool strike(NodeId node);
  // Returns for how long, which doubles each time, or nothing if it is dropped already.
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
