#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "net/transport/waking_clock.h"

namespace headrace::net {

using NodeId = std::int64_t;

// Decides which node computes which step, so that each step gets the answers that it needs and is
// handed on in order, whatever the nodes do. It is a state machine without I/O, threads or a clock.
// A step is a task here, and each sending of a task to a node is an attempt.
//
// The oldest waiting task goes to the node that has the smallest share of its capacity in use. Say
// node A may hold two steps, node B one, and tasks 0 to 3 are submitted:
//
//   1. `dispatch` sends 0 to A, 1 to B and 2 to A. Task 3 waits.
//   2. B completes 1, and gets 3. `pop_finished` gives nothing yet, since 0 must come first.
//   3. A is lost, so 0 and 2 wait again. B completes 3, and gets 0.
//   4. B completes 0, and gets 2. `pop_finished` gives 0 and then 1.
//
// If A had only been slow, task 0 would have become a straggler after four times the usual latency.
// It would have been sent to B as well, and the first answer would have counted.
//
// The ledger also finds a sample that brings nodes down. Say two nodes have died while they ran a
// step of samples 0 to 3. The step is now probed: 0, then 1, and so on go out alone, each to a node
// that runs nothing else. If that node crashes on 2, then 2 is the culprit. If the node is killed
// instead, the cause may be an administrator or a cluster manager rather than a lack of memory. So
// 2 is tried again, and is blamed only if that keeps happening. If all four pass, the step is
// computed whole. What the probes gave is never used, since a sample can depend on the others of
// its step.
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
  // The answers that a task still lacks. Each must come from a different node.
  struct Need {
    std::int64_t answers = 1;
    std::optional<std::set<NodeId>> among{};  // The nodes to ask. If unset, any that is open.
    bool is_check = false;                    // Only a few of its samples are computed.
  };
  enum class Loss : std::uint8_t { blameless, killed, crashed };

  // Adds a node, or changes how many steps it may hold. 0 lets it finish those that it has.
  void set_capacity(NodeId node, std::int64_t steps);
  // Nodes are open at first. A closed node gets only the tasks that name it in `Need::among`, and
  // those that must run alone because nodes have died on them.
  void set_open(NodeId node, bool is_open);
  // Forgets a node. The tasks that it was running wait to be sent again.
  void lose(NodeId node, Loss loss);

  // Adds a task, which needs one answer until `set_need` says otherwise.
  TaskId submit(std::int64_t sample_count);
  void set_need(TaskId task, Need need);
  // Starts the attempts that can start now. The caller must send each to its node.
  std::vector<Attempt> dispatch(Time now);
  // The node has confirmed that it is computing. Only then can its death count against the task.
  void started(AttemptId attempt);
  // Ends an attempt that the node refused or failed. Its task waits to be sent again.
  void decline(AttemptId attempt);
  // Ends an attempt that the node has answered. Returns whether the task needs that answer. It does
  // not if the attempt was a probe, if enough others came first, or if the node has been lost.
  bool complete(AttemptId attempt, Time now);
  // Removes and returns the oldest task, if it needs no more answers.
  std::optional<TaskId> pop_finished();

  // The piece that brings nodes down. Once it is set, nothing more is dispatched. It has no sample
  // if every sample passed alone, and only the whole step does the harm.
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
    // The nodes that died while they ran its current piece and nothing else.
    std::vector<NodeId> killed_alone{};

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
    bool is_reserved = false;  // It has a task that runs alone, and so gets no other.
  };

  void weigh_death(const Running& lost, Loss loss);
  std::optional<NodeId> free_node_for(TaskId id) const;
  std::optional<Attempt> duplicate_straggler(Time now);
  Attempt send(TaskId id, NodeId node, Time now);
  // Forgets an attempt.
  std::optional<Running> retire(AttemptId attempt);
  // Adds the task to `waiting_` if it needs more attempts than are running, and otherwise removes
  // it. Call it after changing either number.
  void requeue(TaskId id);
  // Applies a change to a node while keeping `with_room_` in order.
  template <typename Change>
  void update(NodeId id, const Change& change);

  std::map<TaskId, Task> tasks_;
  std::set<TaskId> waiting_;
  std::map<AttemptId, Running> running_;
  std::map<NodeId, Node> nodes_;
  // The nodes that can take another task, sorted by the share of their capacity that is in use.
  std::set<std::pair<double, NodeId>> with_room_;
  std::int64_t capacity_ = 0;
  TaskId next_task_ = 0;
  AttemptId next_attempt_ = 0;
  std::optional<double> usual_latency_ms_;
  std::optional<Piece> culprit_;
};

}  // namespace headrace::net
