#include "net/node_client.h"

#include "graph/serialize.h"
#include "net/dispatch/node_link.h"

namespace headrace::net {
namespace {

void check_gaps(const Result& result) {
  for (const NamedBatch& fetch : result.fetches) {
    for (const Sample& sample : fetch.batch.samples) {
      if (sample.gap && sample.gap->kind == SampleGap::Kind::fatal)
        throw RefusalError(Refusal::Cause::operator_failed, sample.gap->message);
      if (sample.gap && sample.gap->kind == SampleGap::Kind::machine_fault)
        throw RefusalError(Refusal::Cause::machine_fault, sample.gap->message);
    }
  }
}

}  // namespace

struct NodeClient::State {
  ~State() {
    loop.stop();
    if (link) link->close({Closure::Kind::left, "the client was destroyed"});
  }

  std::exception_ptr error(Refusal::Cause cause, const std::string& text) const {
    return std::make_exception_ptr(RefusalError(cause, "node " + name + ": " + text));
  }

  template <typename Answer>
  std::future<Answer> ask(Body body, std::chrono::milliseconds deadline) {
    const auto promise = std::make_shared<std::promise<Answer>>();
    const auto answer = [this, promise](Body reply) {
      if (std::holds_alternative<Started>(reply)) return;
      try {
        if (const auto* refusal = std::get_if<Refusal>(&reply))
          throw RefusalError(refusal->cause, refusal->text);
        if (!std::holds_alternative<Answer>(reply))
          throw RefusalError(Refusal::Cause::bad_request, "its answer is of the wrong kind");
        if (const auto* result = std::get_if<Result>(&reply)) check_gaps(*result);
        promise->set_value(std::get<Answer>(std::move(reply)));
      } catch (const RefusalError& refused) {
        promise->set_exception(error(refused.cause(), refused.what()));
      }
    };
    std::future<Answer> future = promise->get_future();
    loop.post([=, this, body = std::move(body)] {
      try {
        link->request(body, deadline, answer);
      } catch (const RefusalError& refused) {
        answer(Refusal{refused.cause(), refused.what()});
      } catch (const Error& unsendable) {
        answer(Refusal{Refusal::Cause::bad_request, unsendable.what()});
      }
    });
    return future;
  }

  EventLoop loop;
  std::string name;
  std::shared_ptr<NodeLink> link;
  std::promise<Hello> greeting;
  bool is_settled = false;
  Hello hello;
};

NodeClient::NodeClient(const Address& address, const ClusterKey& key)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.name = address.text();
  std::future<Hello> greeting = state.greeting.get_future();
  state.loop.post([&state, numeric = resolve(address).at(0), key] {
    state.link = NodeLink::dial(
        state.loop, numeric, key, BufferPool(),
        {.greeted =
             [&state](const Hello& hello) {
               if (!std::exchange(state.is_settled, true)) state.greeting.set_value(hello);
             },
         .draining = [] {},
         .closed =
             [&state](const Closure& closure) {
               if (!std::exchange(state.is_settled, true))
                 state.greeting.set_exception(state.error(Refusal::Cause::lost, closure.reason));
             }});
    state.loop.every(kTickInterval, [&state] { state.link->tick(); });
  });
  state.hello = greeting.get();
}

NodeClient::~NodeClient() = default;

const Hello& NodeClient::node() const { return state_->hello; }

Registered NodeClient::register_graph(const Graph& graph) {
  return state_->ask<Registered>(RegisterGraph{.graph = serialize(graph)}, kRegisterDeadline).get();
}

void NodeClient::release(std::uint64_t handle) {
  state_->ask<Done>(Release{handle}, kQueryDeadline).get();
}
std::future<Result> NodeClient::run(Run step) {
  return state_->ask<Result>(std::move(step), kStepDeadline);
}
Status NodeClient::status() { return state_->ask<Status>(AskStatus{}, kQueryDeadline).get(); }
std::string NodeClient::submit(Submit job) {
  return state_->ask<Submitted>(std::move(job), kRegisterDeadline).get().job_id;
}
void NodeClient::cancel(const std::string& job_id) {
  state_->ask<Done>(CancelJob{job_id}, kQueryDeadline).get();
}

}  // namespace headrace::net
