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
  RegisterGraph graph{};               // Its `audit_share` also holds here.
  std::vector<std::string> plugins{};  // As `plugins_of` gives them.
  Time wait{};                         // For a step that no node can compute.
  std::shared_ptr<Trace> trace{};
};

// Runs the steps of one part on nodes. It joins the roster, which knows the nodes, to the ledger,
// which places the steps, and to an audit of each step, which says what that still needs. It has no
// thread, socket or clock of its own, and is for one thread.
class Dispatch {
 public:
  Dispatch(PartRequest part, const DispatchRules& rules, Surroundings world);
  Dispatch(const Dispatch&) = delete;
  Dispatch& operator=(const Dispatch&) = delete;
  ~Dispatch() = default;

  void set_addresses(const std::vector<Address>& addresses, std::string unresolved);
  // Only once it has started. `done` is called from `advance`, for the steps in order.
  void submit(std::shared_ptr<StageWork> work, std::function<void()> done);
  // Call it every kTickInterval. `is_wanted` says that the consumer is waiting for a step.
  void tick(bool is_wanted);
  void advance();
  // Drops all steps and connections.
  void close();

  // True once the nodes have agreed on the dataset.
  bool has_started() const { return has_started_; }
  // Says why it cannot start, or why every step fails from now on. Throws MachineError if no node
  // came, and else Error.
  void throw_if_failed() const;
  std::optional<Dataset> dataset() const { return roster_.dataset(); }
  std::int64_t capacity() const { return ledger_.capacity(); }
  // Any thread may use them.
  const NodeReports& reports() const { return reports_; }

 private:
  struct OpenStep {
    RemoteStep step;
    Audit audit;
    std::optional<std::string> error{};  // The job's fault, which no other node would mend.
    std::string probe_name{};            // What a node called the sample that it ran alone.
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
  std::set<Ledger::TaskId> holding_;  // No step is delivered while there are any.
  std::map<NodeId, std::int64_t> nested_steps_;
  std::int64_t step_bytes_ = 0;
  std::set<NodeId> veterans_;
  double audits_due_ = 0;
  double audit_phase_ = 1;  // A step is picked when that many are due.
  bool has_news_ = false;   // Of nodes, which every step's audit must hear.

  Time last_tick_;
  Time last_had_node_;
  Time waited_{};  // For the oldest step while it was stuck, or for the first node.
  std::optional<Time> first_ready_;
  bool has_started_ = false;
  bool has_warned_ = false;
  bool has_named_listers_ = false;
  std::optional<std::string> failure_;
  bool is_outage_ = false;  // The failure.
  std::string last_death_;
};

}  // namespace headrace::net
