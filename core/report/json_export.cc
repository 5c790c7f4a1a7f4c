// Writes profiles and traces as JSON. They share this file because the JSON library is slow to
// compile.

#include <nlohmann/json.hpp>

#include "core/profile.h"
#include "core/trace.h"

namespace headrace {
namespace {

using Json = nlohmann::ordered_json;

// Names come from pipelines and need not be UTF-8, so invalid bytes are replaced.
std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json describe(const Profile& profile) {
  Json operators = Json::array();
  for (const OperatorProfile& entry : profile.operators) {
    Json nodes = Json::array();
    for (const Profile& node : entry.nodes) nodes.push_back(describe(node));
    operators.push_back({{"name", entry.name},
                         {"samples", entry.samples},
                         {"busy_seconds", entry.busy_seconds},
                         {"waiting_seconds", entry.waiting_seconds},
                         {"gpu_seconds", entry.gpu_seconds},
                         {"starved_seconds", entry.starved_seconds},
                         {"blocked_seconds", profile.blocked_seconds},
                         {"step_bytes", entry.step_bytes},
                         {"counters", entry.counters},
                         {"nodes", std::move(nodes)}});
  }
  return {{"node", profile.node},
          {"threads", profile.threads},
          {"seconds", profile.seconds},
          {"utilization", profile.utilization()},
          {"blocked_seconds", profile.blocked_seconds},
          {"consumer_wait_seconds", profile.consumer_wait_seconds},
          {"peak_buffer_bytes", profile.peak_buffer_bytes},
          {"operators", std::move(operators)}};
}

}  // namespace

std::string to_json(const Profile& profile) {
  Json json = describe(profile);
  const Verdict verdict = judge(profile);
  json["verdict"] = {{"limit", verdict.limit},
                     {"name", verdict.name},
                     {"node", verdict.node},
                     {"advice", verdict.advice},
                     {"text", verdict.text()}};
  return dump(json);
}

std::string Trace::to_json() const {
  const std::scoped_lock lock(mutex_);
  Clock::time_point start = Clock::time_point::max();
  for (const Span& span : spans_) start = std::min(start, span.begin);
  const auto microseconds = [](Clock::duration length) {
    return std::chrono::duration<double, std::micro>(length).count();
  };

  std::string events;
  const auto emit = [&](const Json& event) {
    events.append(events.empty() ? "" : ",\n").append(dump(event));
  };
  std::map<std::string, std::size_t> processes;
  std::map<std::pair<std::size_t, std::string>, std::size_t> threads;
  for (const Span& span : spans_) {
    const auto [process, is_new_process] = processes.emplace(span.node, processes.size() + 1);
    const std::size_t pid = process->second;
    const auto [thread, is_new_thread] =
        threads.emplace(std::pair(pid, span.track), kMostSpans + threads.size());
    const std::size_t tid = thread->second;
    const auto label = [&](const char* kind, const std::string& name) {
      emit({{"ph", "M"}, {"name", kind}, {"pid", pid}, {"tid", tid}, {"args", {{"name", name}}}});
    };
    if (is_new_process) label("process_name", span.node.empty() ? "consumer" : "node " + span.node);
    if (is_new_thread) label("thread_name", span.track);
    emit({{"ph", "X"},
          {"name", span.name},
          {"pid", pid},
          {"tid", tid},
          {"ts", microseconds(span.begin - start)},
          {"dur", microseconds(span.end - span.begin)},
          {"args", {{"step", span.step}}}});
  }
  return "{\"traceEvents\":[\n" + events + "\n]}\n";
}

}  // namespace headrace
