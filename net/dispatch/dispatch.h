#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "net/dispatch/audit.h"
#include "net/dispatch/node_reports.h"
#include "net/dispatch/roster.h"

namespace headrace::net {

struct DispatchRules {
  RegisterGraph graph{};  // Sent to each node. This dispatch uses its `audit_share` too.
  std::vector<std::string> plugins{};  // As `plugins_of` gives them.
  Time wait{};                         // How long to wait when no node can compute a step.
  std::shared_ptr<Trace> trace{};
};

// Runs the steps of one remote part on nodes, and delivers them in order whatever the nodes do. It
// has no thread, socket or clock of its own, and all calls must come from one thread. It connects
// four classes:
//
//   Roster      which nodes are connected and have registered the graph
//   Standings   which of them are trusted, on trial or dropped
//   Audit       which answers one step still needs
//   Ledger      which node is asked for each of those answers, and when
//
// Say a job starts on nodes A and B. Both are on trial, so each gets one step: A gets step 0, and B
// step 1. A answers first. No node is trusted yet, so A becomes trusted, and the audit of step 0
// needs a second answer, from B. When B answers step 1, that step's audit needs a trusted node, so
// the ledger sends it to A too. The answers match, both steps are delivered, and B is trusted. From
// then on each node holds several steps, and only the `audit_share` of them is computed twice.
class Dispatch {
 public:
  Dispatch(PartRequest part, const DispatchRules& rules, Surroundings world);
  Dispatch(const Dispatch&) = delete;
  Dispatch& operator=(const Dispatch&) = delete;
  ~Dispatch() = default;

  void set_addresses(const std::vector<Address>& addresses, std::string unresolved);
  // Call it only after `has_started`. `done` is called from `advance`, in the order of submission.
  void submit(std::shared_ptr<StageWork> work, std::function<void()> done);
  // Call it every kTickInterval. `is_wanted` says that the consumer is waiting for a step.
  void tick(bool is_wanted);
  void advance();
  // Drops all steps and connections.
  void close();

  // True once the nodes have agreed on the dataset.
  bool has_started() const { return has_started_; }
  // Throws if the dispatch cannot start, or if every step fails from now on. The error is a
  // MachineError if no node came in time, and otherwise an Error.
  void throw_if_failed() const;
  std::optional<Dataset> dataset() const { return roster_.dataset(); }
  std::int64_t capacity() const { return ledger_.capacity(); }
  // Unlike the rest of this class, the reports may be used from any thread.
  const NodeReports& reports() const { return reports_; }

 private:
  struct OpenStep {
    RemoteStep step;
    Audit audit;
    // Set if the job itself is at fault, so no other node is tried.
    std::optional<std::string> error{};
    std::string probe_name{};  // The name that a node reported for the sample being probed.
    bool is_stuck = false;
    bool is_settled = false;
  };

  void join(const Roster::Member& member);
  void lose(const Roster::Member& member, const Closure& closure);
  void grant(NodeId node);
  void drop(NodeId node, const std::string& reason);
  void strike(NodeId node, const std::string& reason);
  void choose_open_nodes();

  void settle_start();
  void review(Ledger::TaskId task, OpenStep& open);
  void send(const Ledger::Attempt& attempt);
  void receive(const Ledger::Attempt& attempt, const Places& places, Body answer);
  void note_result(const Ledger::Attempt& attempt, const Result& result);
  void weigh(const Ledger::Attempt& attempt, OpenStep& open, Computed computed);
  void finish(OpenStep open);
  void fail_all(SampleGap::Kind kind, const std::string& reason);

  std::string describe_culprit(const Ledger::Piece& culprit) const;
  std::string describe_outage(const OpenStep* open);

  PartRequest part_;
  Time wait_;
  double audit_share_;
  Surroundings world_;
  NodeReports reports_;
  Ledger ledger_;
  Standings standings_;
  Roster roster_;

  std::map<Ledger::TaskId, OpenStep> steps_;
  // The steps whose audit `holds_older_steps`. No step is delivered while there are any.
  std::set<Ledger::TaskId> holding_;
  std::map<NodeId, std::int64_t> nested_steps_;
  std::int64_t step_bytes_ = 0;
  std::set<NodeId> veterans_;
  double audits_due_ = 0;
  double audit_phase_ = 1;  // A step is picked for an audit when `audits_due_` reaches this.
  // Something has changed about the nodes, so `advance` must review every step.
  bool has_news_ = false;

  Time last_tick_;
  Time last_had_node_;
  // How long the job has waited for its first node, or for its oldest step while that was stuck.
  Time waited_{};
  std::optional<Time> first_ready_;
  bool has_started_ = false;
  bool has_warned_ = false;
  bool has_named_listers_ = false;
  std::optional<std::string> failure_;
  bool is_outage_ = false;  // `failure_` is that no node came in time.
  std::string last_death_;
};

}  // namespace headrace::net
