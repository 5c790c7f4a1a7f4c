#pragma once

#include <cstdint>
#include <string>
#include <vector>
#include "core/counters.h"

namespace headrace {

struct Profile;

// One operator, or a fused chain of them.
struct OperatorProfile {
  // The numbers are sent between machines, so new kinds go at the end.
  enum class Kind : std::uint8_t { other, reader, decoder, remote, callback };

  std::string name{};
  Kind kind = Kind::other;
  std::int64_t samples = 0;
  // These three are summed over threads or streams, and so can exceed the job's seconds.
  double busy_seconds = 0;     // On compute threads.
  double waiting_seconds = 0;  // For storage, a stream's source, or a worker process.
  double gpu_seconds = 0;      // From launch to completion, as the host sees it.
  // Time in which it had no step to work on, although the job was not blocked.
  double starved_seconds = 0;
  std::int64_t step_bytes = 0;  // Its largest output for one step.
  CounterValues counters{};
  // For a remote part, the profile of each node that has answered. It has no `{}`, since that would
  // need Profile to be a complete type.
  std::vector<Profile> nodes;
};

// Where the time and memory of a job have gone in one process, since its first step.
struct Profile {
  std::string node{};  // Its address, or empty for this process.
  int threads = 1;
  double seconds = 0;
  // Time in which no operator had work, because the consumer had not taken the finished steps or,
  // on a node, because no step had been sent to it.
  double blocked_seconds = 0;
  double consumer_wait_seconds = 0;
  std::int64_t peak_buffer_bytes = 0;  // On a node, this covers all its jobs together.
  std::vector<OperatorProfile> operators{};

  // The share of the compute threads' time that operators took, from 0 to 1.
  double utilization() const;
  // The sum of the counters of that name, over the operators of this process.
  std::int64_t count(std::string_view counter) const;
};

// What holds a job back.
struct Verdict {
  std::string limit{};   // storage, decode, operator, network, consumer, or none before any work.
  std::string name{};    // The operator at fault, if any.
  std::string node{};    // Where it runs, unless that is this process.
  std::string advice{};  // What to change.

  // One line.
  std::string text() const;
};

Verdict judge(const Profile& profile);

// A table per process, and then the verdict.
std::string to_text(const Profile& profile);
// An object with the fields above, and `verdict`.
std::string to_json(const Profile& profile);

}  // namespace headrace
