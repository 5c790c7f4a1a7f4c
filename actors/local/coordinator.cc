#include "actors/local/coordinator.h"

#include "engine/steps/step_scheduler.h"
#include "actors/local/coordinator_base.h"

namespace headrace {
namespace {

class Coordinator final : public Supervisor {
 public:
  using Supervisor::Supervisor;

 private:
  void opened() override {
    window_ = std::make_unique<StepWindow>(*job());
    workplace().outbox.open(job());
    advance();
  }

  void arrived(const message::Data& data) override {
    if (const SharedStep again = window_->receive(*data.step, data.slot, data.batch)) start(again);
    advance();
  }

  void taken(const message::Taken& step) override {
    if (step.seek_count != seek_count_) return;  // The seek gave its room back.
    window_->release();
    advance();
  }

  void seek(const RunStart& start) override {
    ++seek_count_;
    window_->seek(start);
    advance();
  }

  void want(std::int64_t epoch) override {
    window_->want(epoch);
    advance();
  }

  void advance() {
    Outbox& outbox = workplace().outbox;
    while (std::optional<Delivery> delivery = window_->deliver()) {
      delivery->seek_count = seek_count_;
      outbox.push(std::move(*delivery));
    }
    while (const SharedStep step = window_->issue()) start(step);
    job()->meters()->set_working(window_->is_working());
    if (!window_->is_finished()) return;
    job()->meters()->finish();
    outbox.close(seek_count_);
  }

  std::unique_ptr<StepWindow> window_;
  std::int64_t seek_count_ = 0;
};

}  // namespace

CoordinatorActor spawn_coordinator(std::shared_ptr<Workplace> workplace, JobRequest request) {
  caf::actor_system& system = workplace->runtime.system();
  CoordinatorActor actor = system.spawn<Coordinator>(std::move(workplace), std::move(request));
  CAF_SET_LOGGER_SYS(nullptr);  // See Runtime::Actors.
  return actor;
}

}  // namespace headrace
