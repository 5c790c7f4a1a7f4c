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
  // Identifies this run of the node, so that a client notices a node that is listed under two
  // names, or one that has restarted.
  std::uint64_t instance = 0;
  std::int32_t threads = 0;
  std::int32_t gpus = 0;
  std::vector<std::string> labels{};
  std::string release{};
  std::vector<std::string> libraries{};  // As `library_versions` gives them.
  std::string c_library{};               // As `c_library_version` gives it.
};

// The node takes no more steps, and will exit once it has sent the results of those that it has.
struct Draining {};

// The node is dying of a fault in its own code. A node that is killed says nothing.
struct Crashing {
  std::string signal{};
  bool is_anothers = false;  // The sample that it was computing is not this client's.
};

// The answer to any request that fails.
struct Refusal {
  // The numbers are sent between machines, so new causes go at the end.
  enum class Cause : std::uint8_t {
    lost,  // Never sent. The client makes it when the connection ends before the answer.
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
  double audit_share = 0;  // For the steps that the node sends on to its peers.
  RankShare share{};       // The client's rank. A node lists a dataset once for all ranks of a job.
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
  // Set for a probe or a check, which has only some samples of a step. That step is held up until
  // it is answered, so the node runs it ahead of whole steps.
  bool is_excerpt = false;
};

struct Started {
  std::string sample_name{};  // Set if the step has only one sample.
};

struct Result {
  std::int64_t step_id = 0;
  std::vector<NamedBatch> fetches{};
  std::int64_t step_bytes = 0;  // The memory that a step takes on the node, out of `credit_bytes`.
  std::int64_t credit_bytes = 0;
  std::int64_t nested_steps = 0;  // How many steps the nodes that this one sends work to can hold.
  // The graph's profile so far. When steps are quick, only some results have one.
  std::optional<Profile> profile{};
  std::vector<Trace::Span> spans{};  // Since the last result, by the node's clock.
  Trace::Clock::time_point sent{};   // When it was sent, also by the node's clock.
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
  // Numbers a request, and its answer repeats the number. 0 in a message that is neither.
  std::uint64_t request = 0;
  Body body{};
};

}  // namespace headrace::net
