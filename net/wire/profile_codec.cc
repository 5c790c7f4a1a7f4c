#include "net/wire/profile_codec.h"

#include <algorithm>

namespace headrace::net {

void write_profile(const Profile& profile, wire::Profile::Builder out, int depth) {
  out.setNode(as_data(profile.node));
  out.setThreads(profile.threads);
  out.setSeconds(profile.seconds);
  out.setBlockedSeconds(profile.blocked_seconds);
  out.setPeakBufferBytes(profile.peak_buffer_bytes);
  auto entry = profile.operators.begin();
  for (auto to : out.initOperators(profile.operators.size())) {
    const OperatorProfile& from = *entry++;
    to.setName(as_data(from.name));
    to.setKind(static_cast<std::uint8_t>(from.kind));
    to.setSamples(from.samples);
    to.setBusySeconds(from.busy_seconds);
    to.setWaitingSeconds(from.waiting_seconds);
    to.setGpuSeconds(from.gpu_seconds);
    to.setStarvedSeconds(from.starved_seconds);
    to.setStepBytes(from.step_bytes);
    auto counter = from.counters.begin();
    for (auto named : to.initCounters(from.counters.size())) {
      named.setName(as_data(counter->first));
      named.setValue(counter++->second);
    }
    if (depth == 0) continue;
    auto node = from.nodes.begin();
    for (auto nested : to.initNodes(from.nodes.size())) write_profile(*node++, nested, depth - 1);
  }
}

Profile read_profile(wire::Profile::Reader in) {
  Profile profile{.node = to_string(in.getNode()),
                  .threads = in.getThreads(),
                  .seconds = in.getSeconds(),
                  .blocked_seconds = in.getBlockedSeconds(),
                  .peak_buffer_bytes = in.getPeakBufferBytes()};
  for (const auto from : in.getOperators()) {
    std::vector<Profile> nodes;
    for (const auto node : from.getNodes()) nodes.push_back(read_profile(node));
    CounterValues counters;
    for (const auto named : from.getCounters())
      counters.emplace(to_string(named.getName()), named.getValue());
    profile.operators.push_back(
        {to_string(from.getName()), static_cast<OperatorProfile::Kind>(from.getKind()),
         from.getSamples(), from.getBusySeconds(), from.getWaitingSeconds(), from.getGpuSeconds(),
         from.getStarvedSeconds(), from.getStepBytes(), std::move(counters), std::move(nodes)});
  }
  return profile;
}

void write_spans(const std::vector<Trace::Span>& spans, Trace::Clock::time_point sent,
                 capnp::List<wire::Span>::Builder out) {
  auto span = spans.begin();
  for (auto to : out) {
    const Trace::Span& from = *span++;
    to.setNode(as_data(from.node));
    to.setTrack(as_data(from.track));
    to.setName(as_data(from.name));
    to.setStep(from.step);
    to.setBegin(std::chrono::nanoseconds(sent - from.begin).count());
    to.setEnd(std::chrono::nanoseconds(sent - from.end).count());
  }
}

std::vector<Trace::Span> read_spans(capnp::List<wire::Span>::Reader in,
                                    Trace::Clock::time_point sent) {
  std::vector<Trace::Span> spans;
  for (const auto from : in) {
    spans.push_back({to_string(from.getNode()), to_string(from.getTrack()),
                     to_string(from.getName()), from.getStep(),
                     sent - read_duration(from.getBegin()), sent - read_duration(from.getEnd())});
  }
  return spans;
}

Trace::Clock::duration read_duration(std::int64_t nanoseconds) {
  return std::chrono::nanoseconds(std::clamp<std::int64_t>(nanoseconds, 0, INT64_MAX / 8));
}

}  // namespace headrace::net
