#include <fmt/format.h>

#include <algorithm>

#include "core/profile.h"
#include "core/system/text.h"

namespace headrace {
namespace {

constexpr std::size_t kRows = 20;

double mib(std::int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

// The costliest operators, in the order of the plan.
std::vector<const OperatorProfile*> rows_of(const Profile& profile) {
  std::vector<const OperatorProfile*> rows;
  rows.reserve(profile.operators.size());
  for (const OperatorProfile& entry : profile.operators) rows.push_back(&entry);
  std::ranges::sort(rows, std::greater(), [](const OperatorProfile* row) {
    return std::pair(row->nodes.size(),
                     row->busy_seconds + row->waiting_seconds + row->gpu_seconds);
  });
  rows.resize(std::min(rows.size(), kRows));
  std::ranges::sort(rows);
  return rows;
}

std::string tables(const Profile& profile) {
  std::string text = fmt::format(
      "{}: {:.2f} s, {} thread(s) {:.0f}% busy, buffers peaked at {:.0f} MiB",
      profile.node.empty() ? "this process" : "node " + printable(profile.node), profile.seconds,
      profile.threads, 100 * profile.utilization(), mib(profile.peak_buffer_bytes));
  if (profile.node.empty())
    text += fmt::format(", the consumer waited {:.2f} s", profile.consumer_wait_seconds);
  text += fmt::format("\n{:>10}{:>9}{:>11}{:>8}{:>11}{:>11}{:>10}  operator\n", "samples", "busy s",
                      "waiting s", "GPU s", "starved s", "blocked s", "MiB/step");
  const std::vector<const OperatorProfile*> rows = rows_of(profile);
  for (const OperatorProfile* row : rows) {
    text += fmt::format("{:>10}{:>9.2f}{:>11.2f}{:>8.2f}{:>11.2f}{:>11.2f}{:>10.1f}  {}\n",
                        row->samples, row->busy_seconds, row->waiting_seconds, row->gpu_seconds,
                        row->starved_seconds, profile.blocked_seconds, mib(row->step_bytes),
                        printable(row->name));
  }
  if (rows.size() < profile.operators.size())
    text += fmt::format("  and {} cheaper operators\n", profile.operators.size() - rows.size());
  for (const OperatorProfile* row : rows) {
    for (const auto& [counter, value] : row->counters)
      text += fmt::format("  {}: {} {}\n", printable(row->name), printable(counter), value);
  }
  for (const OperatorProfile* row : rows) {
    for (const Profile& node : row->nodes) text += tables(node);
  }
  return text;
}

}  // namespace

std::string to_text(const Profile& profile) {
  return tables(profile) + printable(judge(profile).text());
}

}  // namespace headrace
