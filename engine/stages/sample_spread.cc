#include "actors/local/sample_spread.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <numeric>
#include <thread>

#include "core/system/memory_budget.h"
#include "engine/job/meters.h"

namespace headrace {
namespace {

using namespace std::chrono_literals;
using WhenFull = MemoryClaim::WhenFull;

// Before each new try at a sample that met a machine's fault. Short, since Ctrl-C waits for one.
constexpr std::array kPauses = {1ms, 10ms, 50ms, 200ms, 400ms, 400ms};

// The samples go through the threads in passes. Nearly always there is one; each further pass has
// the samples that were postponed in the last. The pool's work keeps this alive.
class Spread : public std::enable_shared_from_this<Spread> {
 public:
  Spread(SpreadSite site, std::shared_ptr<StageWork> work, SampleTask task, StepDone done)
      : site_(std::move(site)),
        runner_(&site_.job->runner(site_.stage)),
        work_(std::move(work)),
        task_(std::move(task)),
        done_(std::move(done)),
        account_(work_->step->account.get()),
        // A GPU has recorded a sample's work, and a server has had its own patience.
        can_run_again_(runner_->can_run_again() && !work_->recorder &&
                       !runner_->first_operator().waits()),
        pass_(work_->step->sample_ids.size()) {
    std::iota(pass_.begin(), pass_.end(), 0);
  }

  void submit() {
    const auto self = shared_from_this();
    site_.threads->submit({.owner = site_.job.get(),
                           .order = work_->step->order,
                           .count = pass_.size(),
                           .run = [self](std::size_t place) { self->visit(self->pass_[place]); },
                           .done = [self] { self->end_pass(); }});
  }

 private:
  bool is_cancelled() const { return site_.context->cancelled; }

  void visit(std::size_t index) {
    if (is_cancelled()) return;
    const auto begin = Meters::Clock::now();
    if (const std::int64_t wanted = try_to_run(index); wanted > 0) {
      const std::scoped_lock lock(mutex_);
      postponed_.push_back(index);
      least_wanted_ = std::min(least_wanted_, wanted);
    }
    const bool computes = site_.threads == &site_.context->runtime.compute;
    site_.job->meters()->spend(site_.stage, computes ? Meters::Use::busy : Meters::Use::waiting,
                               work_->step->order, begin);
  }

  bool may_start(std::int64_t bytes) const {
    return account_ == nullptr || account_->has_room(bytes);
  }

  // Returns the bytes that the sample needs if it was postponed, and otherwise 0.
  std::int64_t try_to_run(std::size_t index) {
    // A stream has one thread, and none of its samples may overtake another.
    if (runner_->is_stream() && !postponed_.empty()) return least_wanted_;
    if (!prepare()) return runner_->fixed_output_bytes(*work_);
    if (!can_run_again_ && !may_start(1)) return 1;
    const Sample& sample = work_->outputs.front().samples[index];
    const bool came_with_gap = sample.gap || gravest_failure(work_->inputs, index);
    for (std::size_t tries = 0;; ++tries) {
      if (const std::int64_t wanted = run_claimed(index); wanted > 0) {
        StageRunner::forget(*work_, index);
        return wanted;
      }
      const bool met_fault = sample.gap && sample.gap->kind == SampleGap::Kind::machine_fault;
      if (!met_fault || came_with_gap || !can_run_again_ || is_cancelled()) return 0;
      // One lasting fault fails the step, so its other samples need not wait theirs out.
      if (tries == kPauses.size()) has_lasting_fault_ = true;
      if (has_lasting_fault_) return 0;
      std::this_thread::sleep_for(kPauses[tries]);
      StageRunner::forget(*work_, index);
    }
  }

  // A step that waits for a thread needs no room for its outputs yet, so its first sample makes it.
  bool prepare() {
    if (is_prepared_) return true;
    const std::scoped_lock lock(mutex_);
    if (is_prepared_) return true;
    const std::int64_t bytes = runner_->fixed_output_bytes(*work_);
    if (bytes > 0 && !may_start(bytes)) return false;
    std::optional<MemoryClaim> claim;
    if (account_ != nullptr) claim.emplace(*account_, WhenFull::wait);
    runner_->prepare(*work_);
    is_prepared_ = true;
    return true;
  }

  std::int64_t run_claimed(std::size_t index) {
    std::optional<MemoryClaim> claim;
    if (account_ != nullptr) {
      claim.emplace(*account_, can_run_again_ ? WhenFull::postpone : WhenFull::wait,
                    &site_.context->cancelled);
    }
    const auto run = [&] { runner_->run(*work_, index, task_); };
    site_.sleep_watch ? site_.sleep_watch->observe(run) : run();
    return claim ? claim->wanted_bytes() : 0;
  }

  void end_pass() {
    if (postponed_.empty() || is_cancelled()) return done_();
    pass_ = std::exchange(postponed_, {});
    account_->when_room(std::exchange(least_wanted_, INT64_MAX),
                        [self = shared_from_this()] { self->submit(); });
  }

  SpreadSite site_;
  const StageRunner* runner_;
  std::shared_ptr<StageWork> work_;
  SampleTask task_;
  StepDone done_;
  const MemoryAccount* account_;  // The step holds it.
  bool can_run_again_;
  std::vector<std::size_t> pass_;
  std::atomic<bool> is_prepared_ = false;
  std::atomic<bool> has_lasting_fault_ = false;
  std::mutex mutex_;  // Guards preparing, and what follows.
  std::vector<std::size_t> postponed_;
  std::int64_t least_wanted_ = INT64_MAX;
};

}  // namespace

void spread_samples(SpreadSite site, std::shared_ptr<StageWork> work, SampleTask task,
                    StepDone done) {
  std::make_shared<Spread>(std::move(site), std::move(work), std::move(task), std::move(done))
      ->submit();
}

}  // namespace headrace
