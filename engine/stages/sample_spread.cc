#include "engine/stages/sample_spread.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <numeric>
#include <thread>

#include "core/system/memory_budget.h"
#include "engine/job/meters.h"
#include "engine/stages/sleep_watch.h"

namespace headrace {
namespace {

using namespace std::chrono_literals;
using WhenFull = MemoryClaim::WhenFull;

// Before each new try at a sample that met a machine's fault. Short, since Ctrl-C waits for one.
constexpr std::array kPauses = {1ms, 10ms, 50ms, 200ms, 400ms, 400ms};

struct StageOfJob {
  std::shared_ptr<JobContext> context;
  std::shared_ptr<const Job> job;  // Holding it keeps the stage's runner alive.
  std::size_t index = 0;
};

// The samples of one step go through the threads in passes. Nearly always there is one; each
// further pass has the samples that the memory budget postponed in the last. The work that is
// queued for the threads keeps this alive.
class Passes : public std::enable_shared_from_this<Passes> {
 public:
  Passes(StageOfJob stage, std::shared_ptr<StageWork> work, StepDone done)
      : stage_(std::move(stage)),
        runner_(&stage_.job->runner(stage_.index)),
        work_(std::move(work)),
        // A GPU has recorded a sample's work.
        can_run_again_(runner_->can_run_again() && work_->recorder == nullptr),
        pass_(work_->step->sample_ids.size()),
        done_(std::move(done)),
        account_(work_->step->account.get()) {
    std::iota(pass_.begin(), pass_.end(), 0);
  }
  Passes(const Passes&) = delete;
  Passes& operator=(const Passes&) = delete;
  virtual ~Passes() = default;

  // Must lead to one call of `end_pass`, after each sample of `pass_` has ended or been postponed.
  virtual void begin_pass() = 0;

 protected:
  bool is_cancelled() const { return stage_.context->cancelled; }
  bool has_room(std::int64_t bytes) const {
    return account_ == nullptr || account_->has_room(bytes);
  }

  // A step that waits for a thread needs no room for its outputs yet, so its first sample makes it.
  // Returns the bytes that this needs if they do not fit now, and otherwise 0.
  std::int64_t prepare() {
    if (is_prepared_) return 0;
    const std::scoped_lock lock(mutex_);
    if (is_prepared_) return 0;
    const std::int64_t bytes = runner_->fixed_output_bytes(*work_);
    if (bytes > 0 && !has_room(bytes)) return bytes;
    claiming(WhenFull::wait, nullptr, [this] { runner_->prepare(*work_); });
    is_prepared_ = true;
    return 0;
  }

  // Charges the step for the memory that `action` takes. Returns the bytes that it needs if it was
  // postponed, and otherwise 0.
  template <typename Action>
  std::int64_t claiming(WhenFull when_full, const std::atomic<bool>* cancelled,
                        const Action& action) const {
    std::optional<MemoryClaim> claim;
    if (account_ != nullptr) claim.emplace(*account_, when_full, cancelled);
    action();
    return claim ? claim->wanted_bytes() : 0;
  }

  template <typename Action>
  std::int64_t run_sample(std::size_t index, const Action& action) const {
    const std::int64_t wanted = claiming(can_run_again_ ? WhenFull::postpone : WhenFull::wait,
                                         &stage_.context->cancelled, action);
    if (wanted > 0) StageRunner::forget(*work_, index);
    return wanted;
  }

  void postpone(std::size_t index, std::int64_t wanted_bytes) {
    const std::scoped_lock lock(mutex_);
    postponed_.push_back(index);
    least_wanted_ = std::min(least_wanted_, wanted_bytes);
  }

  // What the samples that were postponed in this pass wait for, or 0 if there are none.
  std::int64_t bytes_awaited() {
    const std::scoped_lock lock(mutex_);
    return postponed_.empty() ? 0 : least_wanted_;
  }

  void end_pass() {
    if (postponed_.empty() || is_cancelled()) return done_();
    pass_ = std::exchange(postponed_, {});
    account_->when_room(std::exchange(least_wanted_, INT64_MAX),
                        [self = shared_from_this()] { self->begin_pass(); });
  }

  const StageOfJob stage_;
  const StageRunner* const runner_;
  const std::shared_ptr<StageWork> work_;
  const bool can_run_again_;
  std::vector<std::size_t> pass_;

 private:
  StepDone done_;
  const MemoryAccount* account_;  // The step holds it.
  std::atomic<bool> is_prepared_ = false;
  std::mutex mutex_;  // Guards preparing, and what follows.
  std::vector<std::size_t> postponed_;
  std::int64_t least_wanted_ = INT64_MAX;
};

// Each sample holds a thread from its start to its end.
class RunningPasses final : public Passes {
 public:
  // `sleep_watch` may be null.
  RunningPasses(StageOfJob stage, std::shared_ptr<StageWork> work, StepDone done, SampleTask task,
                ComputePool& threads, std::shared_ptr<SleepWatch> sleep_watch)
      : Passes(std::move(stage), std::move(work), std::move(done)),
        task_(std::move(task)),
        threads_(&threads),
        sleep_watch_(std::move(sleep_watch)),
        bundles_(runner_->find_bundles(*work_)) {
    if (bundles_.empty()) return;
    work_->bundles.resize(pass_.size());
    for (Bundle& bundle : bundles_) {
      for (const std::size_t index : bundle.places) work_->bundles[index] = &bundle;
    }
    // A bundle's first sample stands for it.
    std::erase_if(pass_, [this](std::size_t index) {
      return work_->bundles[index] != nullptr && work_->bundles[index]->places.front() != index;
    });
  }

  void begin_pass() override {
    threads_->submit({.owner = stage_.job.get(),
                      .order = work_->step->order,
                      .count = pass_.size(),
                      .run = [this](std::size_t place) { visit_bundle(pass_[place]); },
                      .done = [this, alive = shared_from_this()] { end_pass(); }});
  }

 private:
  // The bundle ends here, so a sample that is postponed comes back on its own.
  void visit_bundle(std::size_t first) {
    Bundle* bundle = bundles_.empty() ? nullptr : work_->bundles[first];
    if (bundle == nullptr) return visit(first);
    for (const std::size_t index : bundle->places) {
      visit(index);
      work_->bundles[index] = nullptr;
    }
    bundle->kept.reset();
  }

  void visit(std::size_t index) {
    if (is_cancelled()) return;
    const auto begin = Meters::Clock::now();
    if (const std::int64_t wanted = try_to_run(index); wanted > 0) postpone(index, wanted);
    const bool computes = threads_ == &stage_.context->workers.compute;
    stage_.job->meters()->spend(stage_.index, computes ? Meters::Use::busy : Meters::Use::waiting,
                                work_->step->order, begin);
  }

  // Returns the bytes that the sample needs if it was postponed, and otherwise 0.
  std::int64_t try_to_run(std::size_t index) {
    // A stream has one thread, and none of its samples may overtake another.
    if (runner_->is_stream() && bytes_awaited() > 0) return bytes_awaited();
    if (const std::int64_t wanted = prepare(); wanted > 0) return wanted;
    if (!can_run_again_ && !has_room(1)) return 1;
    const Sample& sample = work_->outputs.front().samples[index];
    const bool came_with_gap = sample.gap || gravest_failure(work_->inputs, index);
    const auto run = [&] { runner_->run(*work_, index, task_); };
    for (std::size_t tries = 0;; ++tries) {
      const std::int64_t wanted =
          run_sample(index, [&] { sleep_watch_ ? sleep_watch_->observe(run) : run(); });
      if (wanted > 0) return wanted;
      const bool met_fault = sample.gap && sample.gap->kind == SampleGap::Kind::machine_fault;
      if (!met_fault || came_with_gap || !can_run_again_ || is_cancelled()) return 0;
      // One lasting fault fails the step, so its other samples need not wait theirs out.
      if (tries == kPauses.size()) has_lasting_fault_ = true;
      if (has_lasting_fault_) return 0;
      std::this_thread::sleep_for(kPauses[tries]);
      StageRunner::forget(*work_, index);
    }
  }

  SampleTask task_;
  ComputePool* threads_;
  std::shared_ptr<SleepWatch> sleep_watch_;
  std::vector<Bundle> bundles_;
  std::atomic<bool> has_lasting_fault_ = false;
};

// Each sample holds a seat in the waiting room, and a thread only for its start and for its rest.
// A machine's fault is not tried again here, since what it waited for has had its own patience.
class WaitingPasses final : public Passes {
 public:
  WaitingPasses(StageOfJob stage, std::shared_ptr<StageWork> work, StepDone done, SampleStart start,
                WaitingRoom& room)
      : Passes(std::move(stage), std::move(work), std::move(done)),
        start_(std::move(start)),
        room_(&room) {}

  void begin_pass() override {
    open_count_ = pass_.size();
    // A copy, since the pass may end and the next begin before this loop has.
    for (const std::size_t index : std::vector(pass_))
      room_->enter(stage_.job.get(), work_->step->order,
                   [this, alive = shared_from_this(), index](int seat) { start(index, seat); });
  }

 private:
  // It owns itself while its sample waits. So the `ready` function owns nothing, and a foreign
  // thread that keeps it for a while cannot be the last to hold the job.
  struct Wait {
    std::shared_ptr<Passes> alive;
    int seat = 0;
    Meters::Clock::time_point begin = Meters::Clock::now();
    std::unique_ptr<StartedSample> started{};
    std::atomic<int> awaited = 2;  // The call of `ready`, and the return of the start.
    std::shared_ptr<Wait> self{};
  };

  void start(std::size_t index, int seat) {
    if (is_cancelled()) return leave(seat);
    std::int64_t wanted = prepare();
    // A download learns its size too late to be postponed, so none starts while the budget is full.
    if (wanted == 0 && !has_room(1)) wanted = 1;
    if (wanted == 0) {
      const auto wait = std::make_shared<Wait>();
      wait->alive = shared_from_this();
      wait->seat = seat;
      wanted = run_sample(index, [&] {
        wait->started = runner_->start(*work_, index, start_,
                                       [this, waiting = wait.get()] { arrive(*waiting); });
      });
      if (wait->started) {
        wait->self = wait;
        return arrive(*wait);
      }
    }
    if (wanted > 0) postpone(index, wanted);
    leave(seat);
  }

  void arrive(Wait& wait) {
    if (--wait.awaited == 0) room_->resume([this, own = std::move(wait.self)] { finish(own); });
  }

  void finish(const std::shared_ptr<Wait>& own) {
    Wait& wait = *own;
    wait.awaited = 2;
    bool is_over = true;
    if (!is_cancelled()) {
      claiming(WhenFull::overdraw, nullptr, [&] {
        is_over = runner_->finish(*work_, *wait.started, [this, &wait] { arrive(wait); });
      });
    }
    if (!is_over) {
      wait.self = own;
      return arrive(wait);
    }
    wait.started.reset();
    stage_.job->meters()->spend(stage_.index, Meters::Use::waiting, work_->step->order, wait.begin,
                                "wait " + std::to_string(wait.seat));
    leave(wait.seat);
  }

  void leave(int seat) {
    room_->leave(seat);
    if (--open_count_ == 0) end_pass();
  }

  SampleStart start_;
  WaitingRoom* room_;
  std::atomic<std::size_t> open_count_ = 0;
};

class WorkerSpreader final : public SampleSpreader {
 public:
  explicit WorkerSpreader(StageOfJob stage) : stage_(std::move(stage)) {
    if (runner().head().role() == Role::reader) sleep_watch_ = std::make_shared<SleepWatch>();
  }

  void run(std::shared_ptr<StageWork> work, SampleTask task, StepDone done) const override {
    std::make_shared<RunningPasses>(stage_, std::move(work), std::move(done), std::move(task),
                                    threads(), sleep_watch_)
        ->begin_pass();
  }

  void start(std::shared_ptr<StageWork> work, SampleStart start, StepDone done) const override {
    std::make_shared<WaitingPasses>(stage_, std::move(work), std::move(done), std::move(start),
                                    stage_.context->workers.waiting_room())
        ->begin_pass();
  }

  void note_wait(const StageWork& work, Meters::Clock::time_point begin,
                 const std::string& track) const override {
    stage_.job->meters()->spend(stage_.index, Meters::Use::waiting, work.step->order, begin, track);
  }

 private:
  const StageRunner& runner() const { return stage_.job->runner(stage_.index); }

  ComputePool& threads() const {
    if (runner().is_stream()) return stage_.context->own_thread;
    Workers& workers = stage_.context->workers;
    return sleep_watch_ && sleep_watch_->mostly_sleeps() ? workers.sleeping() : workers.compute;
  }

  StageOfJob stage_;
  std::shared_ptr<SleepWatch> sleep_watch_;  // Only for a reader.
};

}  // namespace

std::shared_ptr<const SampleSpreader> spread_over_workers(std::shared_ptr<JobContext> context,
                                                          std::shared_ptr<const Job> job,
                                                          std::size_t stage) {
  return std::make_shared<WorkerSpreader>(StageOfJob{std::move(context), std::move(job), stage});
}

}  // namespace headrace
