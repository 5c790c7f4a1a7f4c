#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "net/dispatch/ledger.h"
#include "net/dispatch/remote_step.h"

namespace headrace::net {

// A node as it was when it answered.
struct Witness {
  NodeId node = 0;
  std::uint64_t instance = 0;
  std::string name{};
  bool is_trusted = false;
};

// Collects and compares what nodes have computed for one step.
//
// The first answer for the whole step is the result, until another answer contradicts it. Say node
// A cannot open sample 2. Node B is then asked for just that sample, which is a check. If B cannot
// open it either, B is a witness that it is bad. If B can, then A lacks a file, so its result is
// thrown away and the step is computed again. Two whole answers that differ in any other way are a
// disagreement, which stops the job.
class Evidence {
 public:
  struct Lack {
    NodeId node = 0;
    std::string reason{};
  };
  struct Findings {
    std::vector<Lack> lacks{};
    std::optional<std::string> disagreement{};
  };

  // `computed` may have bad samples, but the caller must have dealt with any graver failure.
  Findings add(const RemoteStep& step, Witness witness, Computed computed);

  // Counts the result's first author as trusted.
  void vouch() { authors_.front().is_trusted = true; }

  // Null until there is one.
  const Computed* result() const { return result_ ? &*result_ : nullptr; }
  // The nodes that computed the whole result, in the order of their answers.
  const std::vector<Witness>& authors() const { return authors_; }
  // The result's first author, and the nodes that have answered since, except for a dissenter.
  // Asking one of them again would tell nothing new.
  const std::set<NodeId>& witnesses() const { return witnesses_; }
  // The bad samples of the result.
  const Places& doubted() const { return doubted_; }
  bool has_unreadable() const;
  // A node that found a doubted sample good in a check. That is not yet a disagreement, since a
  // sample can depend on the others of its step, which a check leaves out. So the node is asked for
  // the whole step.
  const std::optional<NodeId>& dissenter() const { return dissenter_; }

 private:
  // The gap of a sample that is unreadable in `computed` although some node could open it, or null.
  const SampleGap* find_lack(const Computed& computed) const;
  void adopt(Witness witness, Computed whole);
  void weigh_check(NodeId node, const Computed& check);
  std::optional<std::string> compare(const RemoteStep& step, const Witness& witness,
                                     const Computed& whole) const;

  std::optional<Computed> result_;
  std::vector<Witness> authors_;
  std::set<NodeId> witnesses_;
  Places doubted_;
  std::optional<NodeId> dissenter_;
  std::vector<bool> is_readable_;  // By place: some node could open that sample's file.
};

}  // namespace headrace::net
