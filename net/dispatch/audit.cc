#include "net/dispatch/audit.h"

#include <algorithm>
#include <climits>

namespace headrace::net {
namespace {

constexpr Time kRetryPause(250);
// A node that has failed a step this often is no longer asked to repeat or check it.
constexpr int kMostFaults = 3;
// How many nodes must fail to open a file before it counts as missing, if there are that many. Two
// are not enough, since several can lack the same file while a dataset is being copied. Asking is
// cheap: it costs a node one failed `open`.
constexpr std::int64_t kMostWitnessesOfAbsence = 8;

template <typename Test>
std::set<NodeId> those(std::set<NodeId> nodes, const Test& test) {
  std::erase_if(nodes, [&](NodeId node) { return !test(node); });
  return nodes;
}

}  // namespace

void Audit::note_fault(NodeId node, std::string reason, Time now) {
  Fault& fault = faults_[node];
  fault = {fault.count + 1, now, std::move(reason)};
}

bool Audit::is_vouched_for() const {
  return std::ranges::any_of(evidence_.authors(), &Witness::is_trusted);
}

Audit::Verdict Audit::judge(const Pool& pool) {
  if (evidence_.result() == nullptr) return ask_for_result(pool);
  if (Nodes auditors = choose_auditors(pool); !auditors.empty())
    return {.need = {.among = without_resting(std::move(auditors), pool.now)},
            .holds_older_steps = founds_trust_};
  return evidence_.doubted().empty() ? Verdict{{.answers = 0}} : ask_for_checks(pool);
}

Audit::Verdict Audit::ask_for_result(const Pool& pool) const {
  const Standings& standings = *pool.standings;
  if (faults_.empty()) return {.is_stuck = standings.present().empty()};
  const Nodes fresh = unheard(pool, 1);
  if (fresh.empty()) return {{.among = without_resting(standings.present(), pool.now)}, true};
  const Nodes best =
      those(fresh, [&](NodeId node) { return !standings.is_dropped(node, pool.now); });
  return {{.among = best.empty() ? fresh : best}};
}

Audit::Nodes Audit::choose_auditors(const Pool& pool) {
  const Standings& standings = *pool.standings;
  const auto& dissenter = evidence_.dissenter();
  const bool is_alone = evidence_.authors().size() == 1;
  if (!dissenter && is_vouched_for() && !(is_picked_ && is_alone)) return {};
  const Nodes able = unheard(pool, kMostFaults);
  if (dissenter && able.contains(*dissenter)) return {*dissenter};
  if (!is_vouched_for()) {
    Nodes trusted = those(able, [&](NodeId node) { return standings.is_trusted(node); });
    if (!trusted.empty()) return trusted;
    // No trusted node can repeat the step, as at the start of a job. Trust has to start somewhere,
    // so the author gets it, and the step is audited by any other node that can.
    evidence_.vouch();
    is_picked_ = founds_trust_ = true;
  }
  if (!is_picked_ || !is_alone) return {};
  return those(able, [&](NodeId node) { return !standings.is_dropped(node, pool.now); });
}

Audit::Verdict Audit::ask_for_checks(const Pool& pool) const {
  const bool is_absence = evidence_.has_unreadable();
  const std::int64_t heard = std::ssize(evidence_.witnesses());
  Nodes able = unheard(pool, kMostFaults);
  std::int64_t answers = std::clamp<std::int64_t>(
      (is_absence ? kMostWitnessesOfAbsence : 2) - heard, 0, std::ssize(able));
  const bool is_stuck = is_absence && heard < 2 && able.empty() &&
                        !std::ranges::includes(evidence_.witnesses(), *pool.veterans);
  if (is_stuck) {
    answers = 1;
    able = unheard(pool, INT_MAX);
  }
  return {{answers, without_resting(std::move(able), pool.now), true}, is_stuck};
}

Audit::Nodes Audit::unheard(const Pool& pool, int most_faults) const {
  return those(pool.standings->present(), [&](NodeId node) {
    const auto fault = faults_.find(node);
    return !evidence_.witnesses().contains(node) &&
           (fault == faults_.end() || fault->second.count < most_faults);
  });
}

Audit::Nodes Audit::without_resting(Nodes nodes, Time now) const {
  for (const auto& [node, fault] : faults_) {
    if (now - fault.last < kRetryPause) nodes.erase(node);
  }
  return nodes;
}

}  // namespace headrace::net
