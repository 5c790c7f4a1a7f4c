#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace headrace::net {

// Decides which node computes which step, so that each is finished once and handed on in order,
// whatever the nodes do. A state machine: it has no I/O, no threads and no clock.
//
// A step that was running on two nodes when they crashed is probed: its samples go out one at a
// time, each to a node that runs nothing else. A crash then names the culprit.
class Ledger {
 public:
  using Time = std::chrono::milliseconds;
  using NodeId = std::int64_t;
  using TaskId = std::int64_t;
  using AttemptId = std::int64_t;

  // All of a task, or one sample of it.
  struct Piece {
    TaskId task = 0;
    std::optional<std::int64_t> sample{};
  };
  struct Attempt {
    AttemptId id = 0;
    NodeId node = 0;
    Piece piece{};
  };

  // Adds a node, or changes how many steps it may hold. 0 lets it finish those that it has.
  void set_capacity(NodeId node, std::int64_t steps);
  // Its steps are reissued. `crashed` says that one of them may be to blame.
  void lose(NodeId node, bool crashed);

  TaskId submit(std::int64_t sample_count);
  // What to send now.
  std::vector<Attempt> dispatch(Time now);
  // The node has confirmed that it is computing. Only then can its crash count against the task.
  void started(AttemptId attempt);
  // The node will not compute it.
  void decline(AttemptId attempt);
  // What the result is for, or nothing if it is a duplicate or comes from a lost node.
  std::optional<Piece> complete(AttemptId attempt, Time now);
  // The oldest task, if it is finished.
  std::optional<TaskId> pop_finished();

  // Once set, nothing more is dispatched.
  const std::optional<Piece>& culprit() const { return culprit_; }
  std::int64_t capacity() const { return capacity_; }
  std::int64_t load(NodeId node) const;

 private:
  struct Task {
    std::int64_t sample_count = 0;
    std::int64_t samples_probed = 0;
    int crashes = 0;
    int live_attempts = 0;
    Time last_sent{};
    bool finished = false;
  };
  struct Running {
    Attempt attempt;
    Time sent;
    bool started = false;
  };
  struct Node {
    std::int64_t capacity = 0;
    std::set<AttemptId> attempts;
    bool probing = false;
  };

  static bool needs_probing(const Task& task);
  std::optional<NodeId> free_node_for(TaskId task) const;
  Attempt send(TaskId id, NodeId node, Time now);
  // Forgets an attempt, and queues its task again if that leaves it with none.
  std::optional<Running> retire(AttemptId attempt);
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
