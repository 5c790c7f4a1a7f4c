#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/profile.h"

namespace headrace {
namespace {

using Kind = OperatorProfile::Kind;

// Threads or a GPU stream that are busy for more than this share of the time are full.
constexpr double kSaturated = 0.7;
constexpr double kOften = 0.25;  // A share of the job's time.

Verdict blame(const Profile& profile, const OperatorProfile& slow) {
  const auto verdict = [&](const char* limit, const char* advice) {
    return Verdict{limit, slow.name, profile.node, advice};
  };
  if (slow.kind == Kind::reader) {
    return verdict("storage",
                   "raise the memory budget to read further ahead, pack small files into shards, "
                   "or keep the data on a local disk (--cache-fetched-mib does so for URLs)");
  }
  if (slow.kind == Kind::callback)
    return verdict("operator", "give Python more workers, or let built-in operators do its work");
  if (slow.gpu_seconds > slow.busy_seconds)
    return verdict(slow.kind == Kind::decoder ? "decode" : "operator", "move work off the GPU");
  if (slow.counters.contains("video_packets")) {
    return verdict("decode",
                   "add cores or nodes, give readers.video clips_together, or store videos smaller "
                   "and with more "
                   "key frames");
  }
  if (slow.kind == Kind::decoder) {
    return verdict("decode",
                   "add cores or nodes, decode on a GPU, or set downscale_to for large photos");
  }
  return verdict("operator", "add cores or nodes, or give it less data, as by cropping before it");
}

Verdict judge_operators(const Profile& profile);

// Judges each node, and returns the most common verdict. A node gets new steps as fast as it
// finishes them, so one slow node does not hold the job back, and most have the same limit.
Verdict judge_nodes(const Profile& client, const OperatorProfile& part) {
  if (part.nodes.empty())
    return {"operator", part.name, client.node, "its nodes have sent no figures"};
  std::map<std::string, int> votes;
  Verdict winner{"network", part.name, client.node,
                 "the nodes wait for steps or to send them; use a faster link, raise the memory "
                 "budget, or send smaller samples (see `headrace explain`)"};
  const Verdict network = winner;
  int most = 0;
  for (const Profile& node : part.nodes) {
    const bool is_idle = node.blocked_seconds > 2 * kOften * node.seconds;
    const Verdict verdict = is_idle ? network : judge_operators(node);
    if (const int count = ++votes[verdict.limit + verdict.name]; count > most) {
      most = count;
      winner = verdict;
    }
  }
  return winner;
}

Verdict judge_operators(const Profile& profile) {
  const std::vector<OperatorProfile>& all = profile.operators;
  if (all.empty() || profile.seconds <= 0) return {"none", "", "", "no step has been computed"};
  const auto& on_gpu = *std::ranges::max_element(all, {}, &OperatorProfile::gpu_seconds);
  if (on_gpu.gpu_seconds > kSaturated * profile.seconds) return blame(profile, on_gpu);
  const double unblocked = 1 - profile.blocked_seconds / profile.seconds;
  // When the threads are full, every operator has steps queued, so the one that takes the most time
  // is to blame. Otherwise it is the one that was least often without work.
  const OperatorProfile& slow =
      profile.utilization() > kSaturated * unblocked
          ? *std::ranges::max_element(all, {}, &OperatorProfile::busy_seconds)
          : *std::ranges::min_element(all, {}, &OperatorProfile::starved_seconds);
  return slow.kind == Kind::remote ? judge_nodes(profile, slow) : blame(profile, slow);
}

}  // namespace

std::int64_t Profile::count(std::string_view counter) const {
  std::int64_t sum = 0;
  for (const OperatorProfile& entry : operators) {
    if (const auto found = entry.counters.find(counter); found != entry.counters.end())
      sum += found->second;
  }
  return sum;
}

double Profile::utilization() const {
  double busy = 0;
  for (const OperatorProfile& entry : operators) busy += entry.busy_seconds;
  return seconds > 0 ? std::min(1.0, busy / (seconds * std::max(threads, 1))) : 0;
}

Verdict judge(const Profile& profile) {
  // A step counts as finished once its work is queued on a GPU. A GPU that cannot keep up therefore
  // blocks the job just as a slow consumer does, and must be ruled out first.
  const bool gpu_is_full = std::ranges::any_of(profile.operators, [&](const auto& entry) {
    return entry.gpu_seconds > kSaturated * profile.seconds;
  });
  if (!gpu_is_full && profile.blocked_seconds > profile.consumer_wait_seconds) {
    return {"consumer", "", "",
            "steps are ready before it asks; speed up what takes them, or free cores with fewer "
            "threads"};
  }
  Verdict verdict = judge_operators(profile);
  if (!gpu_is_full && profile.blocked_seconds > kOften * profile.seconds)
    verdict.advice = "first raise the memory budget, since work stops while a step is consumed";
  return verdict;
}

std::string Verdict::text() const {
  if (limit == "none") return "no verdict: " + advice;
  return fmt::format("limited by {}{}{}{}: {}", limit == "consumer" ? "the " : "", limit,
                     name.empty() ? "" : " (" + name + ")", node.empty() ? "" : " on node " + node,
                     advice);
}

}  // namespace headrace
