#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "net/dispatch/evidence.h"
#include "net/dispatch/standings.h"

namespace headrace::net {

// Decides which answers one step still needs from the nodes before it may be delivered. It asks for
// these, in order:
//
//   1. A result. It prefers a node that has not failed this step. If all have, any may try again
//      after a pause.
//   2. A second answer for the whole step, to compare with the result. If a node has found one of
//      the result's bad samples good, that node gives it. If the result's author is on trial, a
//      trusted node does. If the step was picked for an audit, any other node does.
//   3. Checks, in which other nodes compute only the samples that the result has as bad.
//
// The last two are skipped if no node can give them, with one exception. If only one node has found
// a file missing, and the job has had another node that is still listed, the step waits for a
// second opinion.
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
    // No trusted node could repeat this step, so its author was trusted without proof, and another
    // node is now asked to compare. No step is delivered until that node answers, since the author
    // may have computed older steps in the meantime.
    bool holds_older_steps = false;
  };

  explicit Audit(bool is_picked) : is_picked_(is_picked) {}

  Evidence& evidence() { return evidence_; }
  const Evidence& evidence() const { return evidence_; }
  void note_fault(NodeId node, std::string reason, Time now);
  const std::map<NodeId, Fault>& faults() const { return faults_; }

  Verdict judge(const Pool& pool);
  // True once one of the result's authors is a trusted node. The other authors have then matched
  // it, and can be trusted too.
  bool is_vouched_for() const;

 private:
  using Nodes = std::set<NodeId>;

  Verdict ask_for_result(const Pool& pool) const;
  // The nodes that may give the second answer. Empty if none is needed, or no node can give it.
  Nodes choose_auditors(const Pool& pool);
  Verdict ask_for_checks(const Pool& pool) const;
  // The present nodes that have not yet answered for this step, and have failed it fewer than
  // `most_faults` times.
  Nodes unheard(const Pool& pool, int most_faults) const;
  Nodes without_resting(Nodes nodes, Time now) const;

  Evidence evidence_;
  std::map<NodeId, Fault> faults_;
  bool is_picked_;
  bool founds_trust_ = false;
};

}  // namespace headrace::net
