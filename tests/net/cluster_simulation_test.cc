// Carries real data through random graphs on a simulated cluster, under seeded schedules of faults.
// HEADRACE_SCHEDULES sets how many, and HEADRACE_FIRST_SCHEDULE the seed of the first.

#include <fmt/format.h>

#include <deque>

#include "engine/steps/step_scheduler.h"
#include "tests/net/fault_schedule.h"
#include "tests/net/schedules.h"
#include "tests/net/threadless_step.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

// What one rank's consumer got in one run.
struct Stream {
  std::vector<std::string> steps{};  // The digest of each, with its ids and bad samples.
  Checkpoint end{};
  std::string error{};
  FaultOwner owner = FaultOwner::job;
  std::string log{};
};

struct Tally {
  std::array<std::int64_t, kMishaps> mishaps{};
  std::array<std::int64_t, kDooms> stopped_by{};
  std::int64_t stopped_by_bad_samples = 0;
  std::int64_t resumes_on_other_ranks = 0;
  std::int64_t steps = 0;
  std::int64_t excerpts = 0;
  std::int64_t with_dropped_nodes = 0;
};

std::string digest_of_step(const StepResult& step) {
  Digest digest;
  digest.add(step);
  return digest.hex();
}

// Plays the coordinator and the consumer of one run. Without a cluster, all happens in `pump`.
class Consumer {
 public:
  Consumer(const Job& job, BufferPool& pool) : job_(&job), pool_(&pool), scheduler_(job) {
    stream_.end = job.start();
    want();
  }

  // Takes what is ready, and sends what there is room for.
  void pump() {
    while (!is_finished()) {
      if (!to_send_.empty()) {
        send();
      } else if (std::optional<Delivery> delivery =
                     idlers_ > 0 ? std::nullopt : scheduler_.deliver()) {
        take(std::move(*delivery));
      } else if (SharedStep step = scheduler_.issue()) {
        to_send_.push_back(std::move(step));
      } else {
        break;
      }
    }
  }

  void idle(SimulatedCluster& cluster, Time duration) {
    ++idlers_;
    want();
    cluster.after(duration, [this] {
      --idlers_;
      want();
    });
  }

  bool is_finished() const { return scheduler_.is_finished(); }
  const Stream& stream() const { return stream_; }
  const std::vector<StepResult>& results() const { return results_; }

 private:
  void want() { job_->set_wanted(idlers_ == 0); }

  void send() {
    const SharedStep step = std::move(to_send_.front());
    to_send_.pop_front();
    run_step(*job_, *pool_, step, {}, [this, step](const std::vector<SharedBatch>& results) {
      for (std::size_t result = 0; result < results.size(); ++result) {
        if (SharedStep again = scheduler_.receive(*step, result, results[result]))
          to_send_.push_back(std::move(again));
      }
    });
  }

  void take(Delivery delivery) {
    try {
      if (delivery.error) std::rethrow_exception(delivery.error);
    } catch (const Error& error) {
      stream_.error = error.what();
      stream_.owner = owner_of(error);
      return;
    }
    std::string step = fmt::format("{} of {}", digest_of_step(delivery.result),
                                   fmt::join(delivery.result.sample_ids, " "));
    for (const PassedOver& sample : delivery.passed_over)
      step += fmt::format(" not {}", sample.sample_id);
    stream_.steps.push_back(std::move(step));
    stream_.end.position = delivery.next;
    results_.push_back(std::move(delivery.result));
    scheduler_.release();
  }

  const Job* job_;
  BufferPool* pool_;
  StepScheduler scheduler_;
  std::deque<SharedStep> to_send_;
  int idlers_ = 0;
  Stream stream_;
  std::vector<StepResult> results_;
};

// One job: a dataset, a graph, a policy, and one or two runs, each on some number of ranks.
class Schedule {
 public:
  Schedule(std::int64_t seed, Disk*& mounted, const Registry& registry, Tally& tally)
      : random_({}, 0, seed),
        tally_(&tally),
        doom_(seed % 10 == 0 ? static_cast<Doom>(1 + seed / 10 % (kDooms - 1)) : Doom::none),
        count_(7 + random_.below(10)),
        has_bad_samples_(doom_ == Doom::none && random_.below(3) > 0),
        truth_(random_disk()),
        clients_disk_(truth_),
        registry_(&registry),
        graph_(random_mixing_graph(registry.schemas(), random_, count_, has_bad_samples_)),
        nodes_(random_nodes(random_, truth_, count_, doom_)),
        cluster_(registry, mounted, RandomStream({}, 1, seed)) {
    mounted = &clients_disk_;
    options_.threads = 1;
    options_.epochs = 1 + random_.below(4) / 3;
    options_.on_error =
        std::array{OnError::fail, OnError::skip, OnError::skip, OnError::replace, OnError::replace}
            .at(random_.below(5));
    options_.last_batch = random_.below(2) == 0 ? LastBatch::pad : LastBatch::partial;
    if (graph_.batch_size == 1) options_.last_batch = LastBatch::pad;
    options_.cluster.audit_share = std::array{0.01, 0.01, 0.3, 1.0}.at(random_.below(4));
  }

  void run() {
    const bool resumes = doom_ == Doom::none && random_.below(2) == 0;
    const std::int64_t first_world = 1 + random_.below(3) / 2;
    if (resumes) {
      options_.steps = 1 + random_.below(3);
      if (!run_ranks(first_world)) return;
      options_.steps.reset();
    }
    const std::int64_t world = resumes ? 1 + random_.below(3) : first_world;
    if (world != first_world) ++tally_->resumes_on_other_ranks;
    run_ranks(world);
  }

 private:
  Disk random_disk() {
    Disk disk{.poison = doom_ == Doom::poison ? random_.below(count_) : -1};
    for (std::int64_t bad = has_bad_samples_ ? random_.below(3) : 0; bad > 0; --bad)
      (random_.below(2) == 0 ? disk.torn : disk.missing).insert(random_.below(count_));
    return disk;
  }

  // Returns whether the job can go on.
  bool run_ranks(std::int64_t world) {
    std::optional<Checkpoint> end;
    for (std::int64_t rank = 0; rank < world; ++rank) {
      options_.shard = {rank, world};
      const Stream calm = run_alone();
      const Stream troubled = run_on_cluster();
      tally_->steps += std::ssize(troubled.steps);
      if (!troubled.error.empty()) {
        expect_deserved(troubled, calm);
        return false;
      }
      EXPECT_EQ(calm.error, "");
      EXPECT_EQ(troubled.steps, calm.steps) << troubled.log;
      EXPECT_EQ(troubled.end, end.value_or(calm.end));
      end = troubled.end;
    }
    options_.resume_from = Checkpoint::deserialize(end.value_or(Checkpoint{}).serialize());
    return true;
  }

  // What was delivered before the error is right, and the error has the name and owner of its
  // cause.
  void expect_deserved(const Stream& troubled, Stream calm) {
    calm.steps.resize(doom_ == Doom::none ? calm.steps.size() : troubled.steps.size());
    EXPECT_EQ(troubled.steps, calm.steps) << troubled.error;
    if (doom_ == Doom::none) {
      EXPECT_NE(calm.error, "") << troubled.log << troubled.error;
      EXPECT_EQ(troubled.owner, FaultOwner::sample) << troubled.error;
      ++tally_->stopped_by_bad_samples;
      return;
    }
    const bool is_machines = doom_ == Doom::all_nodes_die || doom_ == Doom::all_disks_fail;
    EXPECT_THAT(troubled.error, HasSubstr(words_of(doom_, truth_)));
    EXPECT_EQ(troubled.owner, is_machines ? FaultOwner::machine : FaultOwner::job);
    ++tally_->stopped_by.at(static_cast<std::size_t>(doom_));
  }

  // In one process and without faults. Each step must also be what its samples give when they are
  // computed together, in one round: that does not depend on how the error policy arrived at them.
  Stream run_alone() {
    const Job job(graph_, *registry_, options_, {pool_});
    Consumer consumer(job, pool_);
    consumer.pump();
    for (const StepResult& delivered : consumer.results()) {
      if (delivered.size() == 0 || !has_bad_samples_) continue;
      const auto step = std::make_shared<Step>();
      step->epoch = delivered.epoch;
      step->sample_ids = delivered.sample_ids;
      run_step(job, pool_, step, {}, [&](const std::vector<SharedBatch>& results) {
        StepResult whole = delivered;
        for (std::size_t output = 0; output < whole.outputs.size(); ++output)
          whole.outputs[output].batch = *results[output];
        EXPECT_EQ(digest_of_step(delivered), digest_of_step(whole))
            << fmt::format("the step of samples {} is not whole", fmt::join(step->sample_ids, " "));
      });
    }
    return consumer.stream();
  }

  Stream run_on_cluster() {
    cluster_.reset(nodes_);
    std::unique_ptr<Job> job;
    try {
      job = cluster_.open(graph_, options_);
    } catch (const Error& error) {
      return {.error = error.what(), .owner = owner_of(error)};
    }
    Consumer consumer(*job, pool_);
    FaultSchedule faults(cluster_, random_,
                         [&](Time duration) { consumer.idle(cluster_, duration); });
    doom_ == Doom::none ? faults.add_mishaps(tally_->mishaps) : faults.add(doom_);
    // Suspensions can add an hour each.
    const Time limit = cluster_.now() + 6h;
    for (consumer.pump(); !consumer.is_finished() && cluster_.now() < limit; consumer.pump())
      cluster_.run_next_event();
    EXPECT_TRUE(consumer.is_finished()) << "it stalled\n" << cluster_.log();
    tally_->excerpts += cluster_.counts().excerpts;
    if (cluster_.log().find("dropped node") != std::string::npos) ++tally_->with_dropped_nodes;
    job->stop();
    Stream stream = consumer.stream();
    stream.log = cluster_.log();
    cluster_.reset({});
    return stream;
  }

  RandomStream random_;
  Tally* tally_;
  Doom doom_;
  std::int64_t count_;
  bool has_bad_samples_;
  Disk truth_;
  Disk clients_disk_;
  const Registry* registry_;
  Graph graph_;
  std::vector<SimulatedCluster::Node> nodes_;
  SimulatedCluster cluster_;
  RunOptions options_;
  BufferPool pool_;
};

TEST(ClusterSimulation, FaultsLeaveTheStreamAsItIsOrEndItUnderTheirName) {
  Disk* mounted = nullptr;
  const Registry registry = registry_with_disk(mounted);
  Tally tally;
  const Schedules schedules(400);
  for (std::int64_t seed = schedules.first; seed < schedules.first + schedules.count; ++seed) {
    Schedule(seed, mounted, registry, tally).run();
    ASSERT_FALSE(HasFailure()) << "HEADRACE_FIRST_SCHEDULE=" << seed << " HEADRACE_SCHEDULES=1";
  }
  fmt::print(
      "{} schedules: {} steps, {} resumes on other ranks, {} probes and checks, {} runs that "
      "dropped a "
      "node\nmishaps by kind: {}\nstopped by each doom: {}; by bad samples, as without faults: "
      "{}\n",
      schedules.count, tally.steps, tally.resumes_on_other_ranks, tally.excerpts,
      tally.with_dropped_nodes, fmt::join(tally.mishaps, " "),
      fmt::join(std::span(tally.stopped_by).subspan(1), " "), tally.stopped_by_bad_samples);
  if (schedules.count < 400) return;  // A replay of a few need not meet everything.
  EXPECT_THAT(tally.mishaps, Each(::testing::Gt(0)));
  EXPECT_EQ(std::ranges::count(tally.stopped_by, 0), 1);
  EXPECT_GT(tally.with_dropped_nodes, 0);
  EXPECT_GT(tally.resumes_on_other_ranks, 0);
}

}  // namespace
}  // namespace headrace::test
