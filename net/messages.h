#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/batch.h"
#include "core/error.h"
#include "core/profile.h"
#include "core/trace.h"
#include "graph/sampler.h"
#include "operators/source.h"

// All that a client and a node say to each other.
namespace headrace::net {

struct Ping {};
struct Done {};

// A node's first message.
struct Hello {
  std::uint64_t instance = 0;  // Tells a node that is listed under two names.
  std::int32_t threads = 0;
  std::int32_t gpus = 0;
  std::vector<std::string> labels{};
  std::string release{};
  std::vector<std::string> libraries{};  // As `library_versions` gives them.
};

// The node takes no more steps, and will end when it has sent those it has.
struct Draining {};

// The node is dying of a fault in its own code. A node that is killed says nothing.
struct Crashing {
  std::string signal{};
  bool is_anothers = false;  // The sample that it was computing is not this client's.
};

// The answer to any request that fails.
struct Refusal {
  // On the wire, so new causes go at the end.
  enum class Cause : std::uint8_t {
    lost,  // Made by the client: the connection ended first.
    draining,
    bad_request,
    over_limit,
    bad_graph,
    stale_handle,
    feed_count,
    fetch_count,
    unknown_name,
    repeated_name,
    wrong_type,
    operator_failed,
    unknown_job,
    machine_fault,  // Another node may be able to do it, or this one later.
  };

  Cause cause = Cause::bad_request;
  std::string text{};
};

class RefusalError : public Error {
 public:
  RefusalError(Refusal::Cause cause, const std::string& text) : Error(text), cause_(cause) {}

  Refusal::Cause cause() const { return cause_; }

 private:
  Refusal::Cause cause_;
};

struct RegisterGraph {
  std::string graph{};  // Serialized.
  bool optimize = true;
  std::vector<std::string> peers{};  // Where its own run_graph operators find nodes.
  bool traces = false;
  double audit_share = 0;  // Among its peers.
  RankShare shard{};       // The ranks of a job share what the node has listed.
};

struct Registered {
  std::uint64_t handle = 0;  // Good on this connection only.
  std::optional<Dataset> dataset{};
  std::int64_t credit_bytes = 0;       // How much of the node's memory this graph's steps may fill.
  std::vector<std::string> plugins{};  // As `plugins_of` gives them.
};

struct Release {
  std::uint64_t handle = 0;
};

// Answered by Started when computing begins, and then by a Result.
struct Run {
  std::uint64_t handle = 0;
  std::int64_t step_id = 0;
  std::int64_t epoch = 0;
  std::vector<std::int64_t> sample_ids{};
  std::vector<NamedBatch> feeds{};
  std::vector<std::string> fetches{};
  // It is a few samples of a step that is waiting for them, so it goes ahead of whole steps.
  bool is_excerpt = false;
};

struct Started {
  std::string sample_name{};  // If the step has just one.
};

struct Result {
  std::int64_t step_id = 0;
  std::vector<NamedBatch> fetches{};
  std::int64_t step_bytes = 0;  // What a step takes of the credit.
  std::int64_t credit_bytes = 0;
  std::int64_t nested_steps = 0;     // How many the nodes behind this one can hold.
  std::optional<Profile> profile{};  // Of the graph so far. Quick steps do not all carry one.
  std::vector<Trace::Span> spans{};  // Since the last result, by the node's clock.
  Trace::Clock::time_point sent{};   // Likewise.
};

struct AskStatus {};

struct JobStatus {
  std::string id{};
  std::string name{};
  std::string state{};  // starting, running, done, failed or cancelled.
  std::int64_t samples = 0;
  std::int64_t skipped = 0;
  double progress = 0;  // From 0 to 1.
  double samples_per_second = 0;
  std::string error{};
  std::string verdict{};  // What limits it so far.
};

struct Status {
  std::int64_t graphs = 0;
  std::int64_t steps_running = 0;
  std::int64_t samples_total = 0;
  double samples_per_second = 0;
  std::int64_t bytes_in_use = 0;
  std::int64_t refused_connections = 0;
  bool is_draining = false;
  std::vector<JobStatus> jobs{};
  double busy_seconds = 0;  // Of all compute threads together.
};

struct Submit {
  std::string name{};
  std::string graph{};
  bool optimize = true;
  std::vector<std::string> peers{};
  std::int64_t epochs = 1;
  std::uint8_t on_error = 0;  // An OnError.
  std::optional<std::int64_t> max_errors{};
  double audit_share = 0;
};

struct Submitted {
  std::string job_id{};
};

struct CancelJob {
  std::string job_id{};
};

using Body =
    std::variant<Ping, Done, Hello, Draining, Refusal, RegisterGraph, Registered, Release, Run,
                 Started, Result, AskStatus, Status, Submit, Submitted, CancelJob, Crashing>;

struct Message {
  std::uint64_t request = 0;  // An answer has its request's. 0 if it is neither.
  Body body{};
};

}  // namespace headrace::net
