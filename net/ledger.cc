#include "net/ledger.h"

#include <algorithm>
#include <cmath>

namespace headrace::net {
namespace {

constexpr int kCrashesBeforeProbing = 2;
// A step is a straggler after this many times the usual latency, and at least the shortest wait.
constexpr double kStragglerFactor = 4;
constexpr double kShortestWaitMs = 500;
constexpr double kLatencySmoothing = 0.1;
constexpr int kMostCopies = 2;

}  // namespace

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
  if (!node.probing && std::ssize(node.attempts) < node.capacity) with_room_.insert(key());
}

void Ledger::set_capacity(NodeId node, std::int64_t steps) {
  update(node, [&](Node& changed) { changed.capacity = steps; });
}

std::int64_t Ledger::load(NodeId node) const {
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? 0 : std::ssize(found->second.attempts);
}

void Ledger::lose(NodeId node, bool crashed) {
  set_capacity(node, 0);
  for (const AttemptId id : std::set(nodes_[node].attempts)) {
    const Running lost = retire(id).value();
    const auto task = tasks_.find(lost.attempt.piece.task);
    if (!crashed || !lost.started || task == tasks_.end() || task->second.finished) continue;
    ++task->second.crashes;
    if (lost.attempt.piece.sample && !culprit_) culprit_ = lost.attempt.piece;
  }
  nodes_.erase(node);
}

Ledger::TaskId Ledger::submit(std::int64_t sample_count) {
  tasks_[next_task_].sample_count = sample_count;
  waiting_.insert(next_task_);
  return next_task_++;
}

bool Ledger::needs_probing(const Task& task) { return task.crashes >= kCrashesBeforeProbing; }

std::optional<Ledger::NodeId> Ledger::free_node_for(TaskId task) const {
  for (const auto& [share, id] : with_room_) {
    const std::set<AttemptId>& attempts = nodes_.at(id).attempts;
    if (needs_probing(tasks_.at(task)) && !attempts.empty()) break;
    const auto is_of_task = [&](AttemptId attempt) {
      return running_.at(attempt).attempt.piece.task == task;
    };
    if (std::ranges::none_of(attempts, is_of_task)) return id;
  }
  return std::nullopt;
}

Ledger::Attempt Ledger::send(TaskId id, NodeId node, Time now) {
  Task& task = tasks_.at(id);
  const Attempt attempt{
      next_attempt_++,
      node,
      {id, needs_probing(task) ? std::optional(task.samples_probed) : std::nullopt}};
  ++task.live_attempts;
  task.last_sent = now;
  running_.emplace(attempt.id, Running{attempt, now});
  update(node, [&](Node& changed) {
    changed.attempts.insert(attempt.id);
    changed.probing = attempt.piece.sample.has_value();
  });
  return attempt;
}

std::vector<Ledger::Attempt> Ledger::dispatch(Time now) {
  std::vector<Attempt> attempts;
  if (culprit_ || with_room_.empty()) return attempts;
  // Only the oldest step holds up the stream, and it comes before new work. Those behind it on the
  // same node are overdue too, and follow as each becomes the oldest.
  const auto oldest =
      std::ranges::find_if(tasks_, [](const auto& entry) { return !entry.second.finished; });
  if (oldest != tasks_.end() && usual_latency_ms_) {
    const auto& [id, task] = *oldest;
    const bool overdue = static_cast<double>((now - task.last_sent).count()) >
                         std::max(kShortestWaitMs, kStragglerFactor * *usual_latency_ms_);
    if (overdue && task.live_attempts > 0 && task.live_attempts < kMostCopies &&
        task.crashes == 0) {
      if (const auto node = free_node_for(id)) attempts.push_back(send(id, *node, now));
    }
  }
  // A probe that finds no idle node stops the line, which makes one idle.
  while (!waiting_.empty()) {
    const auto node = free_node_for(*waiting_.begin());
    if (!node) break;
    attempts.push_back(send(waiting_.extract(waiting_.begin()).value(), *node, now));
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
    changed.probing = false;
  });
  const auto task = tasks_.find(entry.mapped().attempt.piece.task);
  if (task != tasks_.end() && --task->second.live_attempts == 0 && !task->second.finished)
    waiting_.insert(task->first);
  return entry.mapped();
}

void Ledger::decline(AttemptId attempt) { retire(attempt); }

std::optional<Ledger::Piece> Ledger::complete(AttemptId attempt, Time now) {
  const std::optional<Running> done = retire(attempt);
  if (!done) return std::nullopt;
  const Piece piece = done->attempt.piece;
  const auto found = tasks_.find(piece.task);
  if (found == tasks_.end() || found->second.finished) return std::nullopt;
  Task& task = found->second;
  if (!piece.sample) {
    const auto latency = static_cast<double>((now - done->sent).count());
    usual_latency_ms_ = std::lerp(usual_latency_ms_.value_or(latency), latency, kLatencySmoothing);
  }
  task.finished = !piece.sample || ++task.samples_probed == task.sample_count;
  if (task.finished) waiting_.erase(piece.task);
  return piece;
}

std::optional<Ledger::TaskId> Ledger::pop_finished() {
  if (tasks_.empty() || !tasks_.begin()->second.finished) return std::nullopt;
  return tasks_.extract(tasks_.begin()).key();
}

}  // namespace headrace::net
