#include "actors/coordinator.h"

#include "actors/step_window.h"
#include "actors/supervisor.h"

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

  void taken() override {
    window_->release();
    advance();
  }

  void advance() {
    Outbox& outbox = workplace().outbox;
    while (std::optional<Delivery> delivery = window_->deliver()) outbox.push(std::move(*delivery));
    while (const SharedStep step = window_->issue()) start(step);
    job()->meters()->set_working(window_->is_working());
    if (!window_->is_finished()) return;
    job()->meters()->finish();
    outbox.close();
  }

  std::unique_ptr<StepWindow> window_;
};

}  // namespace

CoordinatorActor spawn_coordinator(std::shared_ptr<Workplace> workplace, JobRequest request) {
  caf::actor_system& system = workplace->runtime.system();
  CoordinatorActor actor = system.spawn<Coordinator>(std::move(workplace), std::move(request));
  CAF_SET_LOGGER_SYS(nullptr);  // See Runtime::Actors.
  return actor;
}

}  // namespace headrace
