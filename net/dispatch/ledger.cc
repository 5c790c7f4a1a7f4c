#include "net/dispatch/ledger.h"

#include <algorithm>
#include <cmath>

namespace headrace::net {
namespace {

constexpr int kDeathsBeforeProbing = 2;
// A kill does not prove that the piece was the cause. So a piece is blamed for kills only when
// trying again would cost too much: when kMostNodesLost of the nodes killed on it have not come
// back, or after kMostKills kills in all.
constexpr std::int64_t kMostNodesLost = 3;
constexpr std::int64_t kMostKills = 10;
// A step is a straggler once it has taken this many times the usual latency, and at least
// kShortestWaitMs.
constexpr double kStragglerFactor = 4;
constexpr double kShortestWaitMs = 500;
constexpr double kLatencySmoothing = 0.1;

}  // namespace

bool Ledger::Task::runs_alone() const { return deaths >= kDeathsBeforeProbing; }

template <typename Change>
void Ledger::update(NodeId id, const Change& change) {
  Node& node = nodes_[id];
  const auto key = [&] {
    return std::pair(static_cast<double>(node.attempts.size()) /
                         static_cast<double>(std::max<std::int64_t>(node.capacity, 1)),
                     id);
  };
  with_room_.erase(key());
  capacity_ -= node.capacity;
  change(node);
  capacity_ += node.capacity;
  if (!node.is_reserved && std::ssize(node.attempts) < node.capacity) with_room_.insert(key());
}

void Ledger::set_capacity(NodeId node, std::int64_t steps) {
  update(node, [&](Node& changed) { changed.capacity = steps; });
}

void Ledger::set_open(NodeId node, bool is_open) { nodes_[node].is_open = is_open; }

std::int64_t Ledger::load(NodeId node) const {
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? 0 : std::ssize(found->second.attempts);
}

void Ledger::lose(NodeId node, Loss loss) {
  set_capacity(node, 0);
  std::vector<Running> lost;
  for (const AttemptId id : std::set(nodes_[node].attempts)) lost.push_back(retire(id).value());
  nodes_.erase(node);
  for (const Running& running : lost) {
    if (loss != Loss::blameless && running.started) weigh_death(running, loss);
  }
}

void Ledger::weigh_death(const Running& lost, Loss loss) {
  const auto found = tasks_.find(lost.attempt.piece.task);
  if (found == tasks_.end() || found->second.need.answers == 0) return;
  Task& task = found->second;
  ++task.deaths;
  requeue(found->first);
  if (!lost.is_alone || culprit_) return;
  task.killed_alone.push_back(lost.attempt.node);
  std::set<NodeId> away(task.killed_alone.begin(), task.killed_alone.end());
  std::erase_if(away, [&](NodeId node) { return nodes_.contains(node); });
  if (loss == Loss::crashed || std::ssize(away) >= kMostNodesLost ||
      std::ssize(task.killed_alone) >= kMostKills)
    culprit_ = lost.attempt.piece;
}

std::optional<std::int64_t> Ledger::suspect(TaskId id) const {
  const Task& task = tasks_.at(id);
  if (task.killed_alone.empty() || task.samples_probed == task.sample_count) return std::nullopt;
  return task.samples_probed;
}

Ledger::TaskId Ledger::submit(std::int64_t sample_count) {
  tasks_[next_task_].sample_count = sample_count;
  waiting_.insert(next_task_);
  return next_task_++;
}

void Ledger::set_need(TaskId task, Need need) {
  tasks_.at(task).need = std::move(need);
  requeue(task);
}

void Ledger::requeue(TaskId id) {
  const Task& task = tasks_.at(id);
  const std::int64_t at_once =
      task.runs_alone() ? std::min<std::int64_t>(task.need.answers, 1) : task.need.answers;
  if (task.live_attempts < at_once) {
    waiting_.insert(id);
  } else {
    waiting_.erase(id);
  }
}

std::optional<NodeId> Ledger::free_node_for(TaskId id) const {
  const Task& task = tasks_.at(id);
  const auto is_of_task = [&](AttemptId attempt) {
    return running_.at(attempt).attempt.piece.task == id;
  };
  for (const auto& [share, candidate] : with_room_) {
    const Node& node = nodes_.at(candidate);
    if (task.runs_alone() && !node.attempts.empty()) break;
    const bool is_asked =
        task.need.among ? task.need.among->contains(candidate) : node.is_open || task.runs_alone();
    if (is_asked && std::ranges::none_of(node.attempts, is_of_task)) return candidate;
  }
  return std::nullopt;
}

Ledger::Attempt Ledger::send(TaskId id, NodeId node, Time now) {
  Task& task = tasks_.at(id);
  const bool is_probe = task.runs_alone() && task.samples_probed < task.sample_count;
  const Attempt attempt{next_attempt_++,
                        node,
                        {id, is_probe ? std::optional(task.samples_probed) : std::nullopt},
                        task.need.is_check && !is_probe};
  ++task.live_attempts;
  task.last_sent = now;
  requeue(id);
  running_.emplace(attempt.id, Running{attempt, now, task.runs_alone()});
  update(node, [&](Node& changed) {
    changed.attempts.insert(attempt.id);
    changed.is_reserved = task.runs_alone();
  });
  return attempt;
}

// Sends the oldest unfinished task to one more node if it is overdue. Only that task holds up the
// stream. Later ones on the same slow node are copied in turn, as each becomes the oldest.
std::optional<Ledger::Attempt> Ledger::duplicate_straggler(Time now) {
  const auto oldest =
      std::ranges::find_if(tasks_, [](const auto& entry) { return entry.second.need.answers > 0; });
  if (oldest == tasks_.end() || !usual_latency_ms_) return std::nullopt;
  const auto& [id, task] = *oldest;
  const bool overdue = static_cast<double>((now - task.last_sent.value_or(now)).count()) >
                       std::max(kShortestWaitMs, kStragglerFactor * *usual_latency_ms_);
  if (!overdue || task.live_attempts != task.need.answers || task.deaths > 0) return std::nullopt;
  const auto node = free_node_for(id);
  return node ? std::optional(send(id, *node, now)) : std::nullopt;
}

std::vector<Ledger::Attempt> Ledger::dispatch(Time now) {
  std::vector<Attempt> attempts;
  if (culprit_ || with_room_.empty()) return attempts;
  if (const auto copy = duplicate_straggler(now)) attempts.push_back(*copy);
  for (auto next = waiting_.begin(); next != waiting_.end() && !with_room_.empty();) {
    const TaskId id = *next;
    if (const auto node = free_node_for(id)) {
      attempts.push_back(send(id, *node, now));
      next = waiting_.lower_bound(id);
      continue;
    }
    // No node can take this task now. If it must run alone, later tasks are held back so that some
    // node becomes idle for it. If it was never sent, the later ones were not either, and would
    // find no node for the same reason. Any other task may be waiting for particular nodes, so
    // later ones may pass it.
    if (const Task& task = tasks_.at(id); task.runs_alone() || !task.last_sent) break;
    ++next;
  }
  return attempts;
}

void Ledger::started(AttemptId attempt) {
  if (const auto found = running_.find(attempt); found != running_.end())
    found->second.started = true;
}

std::optional<Ledger::Running> Ledger::retire(AttemptId attempt) {
  const auto entry = running_.extract(attempt);
  if (entry.empty()) return std::nullopt;
  update(entry.mapped().attempt.node, [&](Node& changed) {
    changed.attempts.erase(attempt);
    changed.is_reserved = false;
  });
  if (const auto task = tasks_.find(entry.mapped().attempt.piece.task); task != tasks_.end()) {
    --task->second.live_attempts;
    requeue(task->first);
  }
  return entry.mapped();
}

void Ledger::decline(AttemptId attempt) { retire(attempt); }

bool Ledger::complete(AttemptId attempt, Time now) {
  const std::optional<Running> done = retire(attempt);
  if (!done) return false;
  const auto found = tasks_.find(done->attempt.piece.task);
  if (found == tasks_.end() || found->second.need.answers == 0) return false;
  Task& task = found->second;
  task.killed_alone.clear();
  if (done->attempt.piece.sample) {
    ++task.samples_probed;
    return false;
  }
  if (!done->attempt.is_check) {
    const auto latency = static_cast<double>((now - done->sent).count());
    usual_latency_ms_ = std::lerp(usual_latency_ms_.value_or(latency), latency, kLatencySmoothing);
    task.deaths = 0;
  }
  --task.need.answers;
  requeue(found->first);
  return true;
}

std::optional<Ledger::TaskId> Ledger::pop_finished() {
  if (tasks_.empty() || tasks_.begin()->second.need.answers > 0) return std::nullopt;
  return tasks_.extract(tasks_.begin()).key();
}

}  // namespace headrace::net
