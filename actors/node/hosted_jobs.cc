#include "actors/node/hosted_jobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <thread>

#include "actors/pipeline.h"
#include "core/system/log.h"
#include "core/system/start_thread.h"

namespace headrace {
namespace {

constexpr std::size_t kRememberedJobs = 100;

}  // namespace

class HostedJobs::Entry {
 public:
  Entry(std::string name, Graph graph, Registry registry, RunOptions options, Runtime& runtime,
        std::function<void(net::Body)> answer)
      : runtime_(&runtime),
        status_{.id = fmt::format("{:08x}", std::random_device()()),
                .name = std::move(name),
                .state = "starting"},
        answer_(std::move(answer)),
        thread_(net::start_thread("a job",
                                  [this, graph = std::move(graph), registry = std::move(registry),
                                   options = std::move(options)]() mutable {
                                    run(std::move(graph), std::move(registry), std::move(options));
                                  })) {}
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() {
    cancel();
    thread_.join();
  }

  net::JobStatus status() const {
    const std::scoped_lock lock(mutex_);
    net::JobStatus status = status_;
    if (pipeline_ != nullptr) status.verdict = judge(pipeline_->profile()).text();
    return status;
  }

  bool has_ended() const { return has_ended_; }

  void cancel() {
    const std::scoped_lock lock(mutex_);
    is_cancelled_ = true;
    if (pipeline_ != nullptr) pipeline_->cancel();
  }

 private:
  void run(Graph graph, Registry registry, RunOptions options) {
    options.while_waiting = [this] {
      if (is_cancelled_) throw Error("the job was cancelled");
    };
    std::string error;
    std::optional<Pipeline> pipeline;
    try {
      pipeline.emplace(std::move(graph), options, std::move(registry), runtime_);
      if (pipeline->dataset() == nullptr)
        throw GraphError("the pipeline has no reader, so it would never end");
      consume(*pipeline, options.epochs.value());
    } catch (const std::exception& thrown) {
      error = thrown.what();
    }
    if (answer_) answer_(net::Refusal{net::Refusal::Cause::bad_graph, error});
    std::unique_lock lock(mutex_);
    if (pipeline_ != nullptr) status_.verdict = judge(pipeline_->profile()).text();
    pipeline_ = nullptr;
    const bool was_cancelled = is_cancelled_;
    lock.unlock();
    // Destroy the pipeline before the state changes, so that a job which is reported as ended has
    // already removed its unfinished shards.
    pipeline.reset();
    lock.lock();
    if (was_cancelled) error.clear();
    status_.state = was_cancelled ? "cancelled" : "done";
    if (!error.empty()) status_.state = "failed";
    if (status_.state == "done") status_.progress = 1;
    status_.error = error;
    log_info(fmt::format("job {} {} {}", status_.id, status_.state, error));
    has_ended_ = true;
  }

  void consume(Pipeline& pipeline, std::int64_t epochs) {
    {
      const std::scoped_lock lock(mutex_);
      pipeline_ = &pipeline;
      if (is_cancelled_) pipeline.cancel();
      status_.state = "running";
    }
    std::exchange(answer_, nullptr)(net::Submitted{status().id});
    const auto start = std::chrono::steady_clock::now();
    for (const StepResult& step : pipeline) {
      const auto& [job, position, delivered] = pipeline.checkpoint();
      const std::scoped_lock lock(mutex_);
      status_.samples += step.valid_count;
      status_.skipped = pipeline.passed_over_count();
      status_.progress =
          (static_cast<double>(position.epoch) +
           static_cast<double>(position.consumed) / static_cast<double>(job.dataset_size)) /
          static_cast<double>(epochs);
      status_.samples_per_second =
          static_cast<double>(status_.samples) /
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
  }

  Runtime* runtime_;
  mutable std::mutex mutex_;
  net::JobStatus status_;
  std::function<void(net::Body)> answer_;
  Pipeline* pipeline_ = nullptr;
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<bool> has_ended_ = false;
  std::thread thread_;  // Declared last, since it starts at once and uses the other members.
};

HostedJobs::HostedJobs() = default;
HostedJobs::~HostedJobs() { cancel_all(); }

void HostedJobs::start(std::string name, Graph graph, Registry registry, RunOptions options,
                       Runtime& runtime, std::function<void(net::Body)> answer) {
  const std::scoped_lock lock(mutex_);
  const auto ended = std::ranges::count_if(entries_, &Entry::has_ended);
  if (std::ssize(entries_) - ended >= limits::kJobsPerNode) {
    throw net::RefusalError(
        net::Refusal::Cause::over_limit,
        fmt::format("it already runs the limit of {} jobs", limits::kJobsPerNode));
  }
  if (std::cmp_greater_equal(ended, kRememberedJobs))
    entries_.erase(std::ranges::find_if(entries_, &Entry::has_ended));
  entries_.push_back(std::make_unique<Entry>(std::move(name), std::move(graph), std::move(registry),
                                             std::move(options), runtime, std::move(answer)));
}

void HostedJobs::cancel(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find(entries_, id, [](const auto& entry) { return entry->status().id; });
  if (found == entries_.end())
    throw net::RefusalError(net::Refusal::Cause::unknown_job,
                            fmt::format("it has no job '{}'", id));
  if ((*found)->has_ended()) {
    throw net::RefusalError(
        net::Refusal::Cause::bad_request,
        fmt::format("job {} has already ended: {}", id, (*found)->status().state));
  }
  (*found)->cancel();
}

void HostedJobs::cancel_all() {
  const std::scoped_lock lock(mutex_);
  for (const auto& entry : entries_) entry->cancel();
}

std::vector<net::JobStatus> HostedJobs::list() const {
  const std::scoped_lock lock(mutex_);
  std::vector<net::JobStatus> statuses;
  for (const auto& entry : entries_) statuses.push_back(entry->status());
  return statuses;
}

}  // namespace headrace
