#pragma once

#include <caf/actor_system.hpp>
#include <caf/send.hpp>
#include <map>

#include "actors/local/actor_base.h"
#include "actors/local/coordinator.h"

namespace headrace {

// What both kinds of coordinator do: have the job opened, and spawn, watch and end its actors.
class CoordinatorBase : public ActorBase<CoordinatorActor> {
 public:
  CoordinatorBase(caf::actor_config& config, std::shared_ptr<JobContext> context,
                  JobRequest request)
      : ActorBase(config), context_(std::move(context)), request_(std::move(request)) {}

  const char* name() const override { return "coordinator"; }
  void on_exit() override;

 protected:
  behavior_type make_behavior() final;

  virtual void opened() = 0;
  // One of the plan's results.
  virtual void arrived(const message::Data& data) = 0;
  virtual void taken(const message::Taken& /*step*/) {}
  virtual void seek(const RunStart& /*start*/) {}
  virtual void want(std::int64_t /*epoch*/) {}
  virtual void serve(const message::Serve& /*request*/) {}

  // `feeds` is by stage.
  void start(const SharedStep& step, const std::map<std::size_t, SharedBatch>& feeds = {});

  JobContext& job_context() const { return *context_; }
  const std::shared_ptr<const Job>& job() const { return job_; }

 private:
  void open_job();
  void spawn_stages();
  GpuActor gpu_actor(GpuStream stream);
  void report_loss(const caf::down_msg& down);

  std::shared_ptr<JobContext> context_;
  JobRequest request_;
  std::shared_ptr<const Job> job_;
  std::map<std::size_t, OperatorActor> stages_;
  std::map<std::size_t, OperatorActor> sources_;
  std::map<GpuStream, GpuActor> streams_;
};

}  // namespace headrace
