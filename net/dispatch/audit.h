#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "net/dispatch/evidence.h"
#include "net/dispatch/standings.h"

namespace headrace::net {

// Decides what one step still needs of the nodes before it may be delivered. In this order:
//
//   1. A result, from a node that has not failed the step, or else from any after a pause.
//   2. A second whole answer: from a trusted node if the result's author is on trial, from a node
//      that disputes a bad sample, or from any other node if the step was picked for an audit.
//   3. Checks of its bad samples.
//
// The last two are done without where no node can give them, but one node's word that a file is
// missing is never enough in a job that has had another.
class Audit {
 public:
  struct Fault {
    int count = 0;
    Time last{};
    std::string reason{};
  };
  struct Pool {
    const Standings* standings = nullptr;
    // The nodes that have joined the job and are still listed, present or not.
    const std::set<NodeId>* veterans = nullptr;
    Time now{};
  };
  struct Verdict {
    Ledger::Need need{};
    bool is_stuck = false;  // There is no node to ask, or only nodes that have failed it.
    // Its author was trusted for want of anyone to compare it with, and is only now being compared.
    // Until then, older steps that it has computed meanwhile must wait too.
    bool holds_older_steps = false;
  };

  explicit Audit(bool is_picked) : is_picked_(is_picked) {}

  Evidence& evidence() { return evidence_; }
  const Evidence& evidence() const { return evidence_; }
  void note_fault(NodeId node, std::string reason, Time now);
  const std::map<NodeId, Fault>& faults() const { return faults_; }

  Verdict judge(const Pool& pool);
  // True once the result has been computed by a node that was trusted. Then so are all its authors.
  bool is_vouched_for() const;

 private:
  using Nodes = std::set<NodeId>;

  Verdict ask_for_result(const Pool& pool) const;
  // Empty if no second answer is needed, or none can be had.
  Nodes choose_auditors(const Pool& pool);
  Verdict ask_for_checks(const Pool& pool) const;
  // The present nodes that are no witnesses yet, and have failed it fewer times than this.
  Nodes unheard(const Pool& pool, int most_faults) const;
  Nodes without_resting(Nodes nodes, Time now) const;

  Evidence evidence_;
  std::map<NodeId, Fault> faults_;
  bool is_picked_;
  bool founds_trust_ = false;
};

}  // namespace headrace::net
