#include "actors/node/served_graph.h"

#include "actors/local/coordinator_base.h"

namespace headrace {
namespace {

using OnOpened = std::function<void(std::shared_ptr<const Job>)>;

class PartCoordinator final : public CoordinatorBase {
 public:
  PartCoordinator(caf::actor_config& config, std::shared_ptr<JobContext> context,
                  JobRequest request, OnOpened on_opened)
      : CoordinatorBase(config, std::move(context), std::move(request)),
        on_opened_(std::move(on_opened)) {}

 private:
  struct Open {
    std::function<void(std::vector<SharedBatch>)> done;
    std::vector<SharedBatch> results;
    std::size_t arrived = 0;
  };

  void opened() override { on_opened_(job()); }

  void serve(const message::Serve& request) override {
    open_[request.step->id] = {request.done,
                               std::vector<SharedBatch>(job()->plan().results.size())};
    job()->meters()->set_working(true);
    start(request.step, request.feeds);
  }

  void arrived(const message::Data& data) override {
    Open& open = open_.at(data.step->id);
    open.results[data.slot] = data.batch;
    if (++open.arrived < open.results.size()) return;
    open.done(std::move(open.results));
    open_.erase(data.step->id);
    job()->meters()->set_working(!open_.empty());
  }

  OnOpened on_opened_;
  std::map<std::int64_t, Open> open_;
};

}  // namespace

struct ServedGraph::State {
  std::shared_ptr<JobContext> context;
  CoordinatorActor coordinator;
};

ServedGraph::ServedGraph(Runtime& runtime, Graph graph, Registry registry, RunOptions options,
                         Handlers handlers, bool is_on_node)
    : state_(std::make_unique<State>()) {
  state_->context = std::make_shared<JobContext>(runtime);
  state_->context->abort = [failed = std::move(handlers.failed)](const std::exception_ptr& error) {
    try {
      std::rethrow_exception(error);
    } catch (const std::exception& thrown) {
      failed(thrown.what(), owner_of(thrown) == FaultOwner::machine);
    }
  };
  state_->coordinator = runtime.system().spawn<PartCoordinator>(
      state_->context,
      JobRequest{std::move(graph), std::move(registry), std::move(options), is_on_node,
                 !is_on_node},
      std::move(handlers.opened));
  CAF_SET_LOGGER_SYS(nullptr);  // See Runtime::Actors.
}

ServedGraph::~ServedGraph() {
  state_->context->stop();
  caf::anon_send_exit(state_->coordinator, caf::exit_reason::user_shutdown);
}

void ServedGraph::run(SharedStep step, std::map<std::size_t, SharedBatch> feeds,
                      std::function<void(std::vector<SharedBatch>)> done) {
  caf::anon_send(state_->coordinator,
                 message::Serve{std::move(step), std::move(feeds), std::move(done)});
}

}  // namespace headrace
