#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "net/transport/waking_clock.h"

namespace headrace::net {

using NodeId = std::int64_t;

// Decides which node computes which step, so that each gets the answers that it needs and is handed
// on in order, whatever the nodes do. A state machine: it has no I/O, no threads and no clock.
//
// It also finds a sample that brings nodes down. Say a step of samples 0 to 3 was running on two
// nodes when they died. It is now probed: 0, then 1, and so on go out alone, each to a node that
// runs nothing else. If that node crashes on 2, then 2 is the culprit. If the node is killed
// instead, which an operator or a scheduler does as readily as the kernel, 2 is tried again, and is
// blamed only when that keeps happening. If all four pass, the step is computed whole. What the
// probes gave is never used, since a sample can depend on the others of its step.
class Ledger {
 public:
  using TaskId = std::int64_t;
  using AttemptId = std::int64_t;

  // All of a task, or the one sample of a probe.
  struct Piece {
    TaskId task = 0;
    std::optional<std::int64_t> sample{};
  };
  struct Attempt {
    AttemptId id = 0;
    NodeId node = 0;
    Piece piece{};
    bool is_check = false;
  };
  // The answers that a task still lacks. Each comes from another node.
  struct Need {
    std::int64_t answers = 1;
    std::optional<std::set<NodeId>> among{};  // Without it, any node that is open.
    bool is_check = false;                    // Only a few of its samples are computed.
  };
  enum class Loss : std::uint8_t { blameless, killed, crashed };

  // Adds a node, or changes how many steps it may hold. 0 lets it finish those that it has.
  void set_capacity(NodeId node, std::int64_t steps);
  // A node is open at first. One that is not gets only the tasks that ask for it or run alone.
  void set_open(NodeId node, bool is_open);
  // Its steps are reissued.
  void lose(NodeId node, Loss loss);

  // It needs one answer at first.
  TaskId submit(std::int64_t sample_count);
  void set_need(TaskId task, Need need);
  // What to send now.
  std::vector<Attempt> dispatch(Time now);
  // The node has confirmed that it is computing. Only then can its death count against the task.
  void started(AttemptId attempt);
  // The node will not compute it, or could not.
  void decline(AttemptId attempt);
  // Returns whether it is one of the answers that the task needs: not a probe's, not one too many,
  // and not from a lost node.
  bool complete(AttemptId attempt, Time now);
  // The oldest task, if it needs no more.
  std::optional<TaskId> pop_finished();

  // Once set, nothing more is dispatched. Without a sample, only the whole step does the harm.
  const std::optional<Piece>& culprit() const { return culprit_; }
  // The sample of the task that was being probed when a node was killed, and has not passed since.
  std::optional<std::int64_t> suspect(TaskId id) const;
  std::int64_t capacity() const { return capacity_; }
  std::int64_t load(NodeId node) const;
  bool is_running(TaskId task) const { return tasks_.at(task).live_attempts > 0; }

 private:
  struct Task {
    std::int64_t sample_count = 0;
    Need need{};
    std::int64_t live_attempts = 0;
    std::optional<Time> last_sent{};
    int deaths = 0;
    std::int64_t samples_probed = 0;
    std::vector<NodeId> killed_alone{};  // While they ran its current piece and nothing else.

    bool runs_alone() const;
  };
  struct Running {
    Attempt attempt;
    Time sent;
    bool is_alone = false;
    bool started = false;
  };
  struct Node {
    std::int64_t capacity = 0;
    std::set<AttemptId> attempts;
    bool is_open = true;
    bool is_reserved = false;  // For a task that runs alone.
  };

  void weigh_death(const Running& lost, Loss loss);
  std::optional<NodeId> free_node_for(TaskId id) const;
  std::optional<Attempt> duplicate_straggler(Time now);
  Attempt send(TaskId id, NodeId node, Time now);
  // Forgets an attempt.
  std::optional<Running> retire(AttemptId attempt);
  // Keeps `waiting_` true to a task that has changed.
  void requeue(TaskId id);
  // Applies a change to a node while keeping `with_room_` in order.
  template <typename Change>
  void update(NodeId id, const Change& change);

  std::map<TaskId, Task> tasks_;
  std::set<TaskId> waiting_;
  std::map<AttemptId, Running> running_;
  std::map<NodeId, Node> nodes_;
  std::set<std::pair<double, NodeId>> with_room_;  // By the share of its capacity that is in use.
  std::int64_t capacity_ = 0;
  TaskId next_task_ = 0;
  AttemptId next_attempt_ = 0;
  std::optional<double> usual_latency_ms_;
  std::optional<Piece> culprit_;
};

}  // namespace headrace::net
