#include "actors/local/coordinator.h"

#include "actors/local/coordinator_base.h"
#include "engine/steps/step_scheduler.h"

namespace headrace {
namespace {

class Coordinator final : public CoordinatorBase {
 public:
  using CoordinatorBase::CoordinatorBase;

 private:
  void opened() override {
    scheduler_ = std::make_unique<StepScheduler>(*job());
    job_context().outbox.open(job());
    advance();
  }

  void arrived(const message::Data& data) override {
    if (const SharedStep again = scheduler_->receive(*data.step, data.slot, data.batch))
      start(again);
    advance();
  }

  void taken(const message::Taken& step) override {
    if (step.seek_count != seek_count_) return;  // The seek gave its room back.
    scheduler_->release();
    advance();
  }

  void seek(const RunStart& start) override {
    ++seek_count_;
    scheduler_->seek(start);
    advance();
  }

  void want(std::int64_t epoch) override {
    scheduler_->want(epoch);
    advance();
  }

  void advance() {
    Outbox& outbox = job_context().outbox;
    while (std::optional<Delivery> delivery = scheduler_->deliver()) {
      delivery->seek_count = seek_count_;
      outbox.push(std::move(*delivery));
    }
    while (const SharedStep step = scheduler_->issue()) start(step);
    job()->meters()->set_working(scheduler_->is_working());
    if (!scheduler_->is_finished()) return;
    job()->meters()->finish();
    outbox.close(seek_count_);
  }

  std::unique_ptr<StepScheduler> scheduler_;
  std::int64_t seek_count_ = 0;
};

}  // namespace

CoordinatorActor spawn_coordinator(caf::actor_system& system, std::shared_ptr<JobContext> context,
                                   JobRequest request) {
  CoordinatorActor actor = system.spawn<Coordinator>(std::move(context), std::move(request));
  CAF_SET_LOGGER_SYS(nullptr);  // See Runtime::Actors.
  return actor;
}

}  // namespace headrace
