#pragma once

#include <deque>
#include <map>
#include <memory>

#include "actors/node/node_services.h"
#include "actors/node/served_graph.h"
#include "actors/node/step_request.h"
#include "net/transport/channel.h"

namespace headrace {

// A node's side of one connection. It owns all that its client has registered, so a client that
// vanishes leaves nothing behind. Only the event loop's thread may use it.
class NodeSession : public std::enable_shared_from_this<NodeSession> {
 public:
  NodeSession(NodeServices& node, std::shared_ptr<net::Channel> channel)
      : node_(node), channel_(std::move(channel)) {}
  NodeSession(const NodeSession&) = delete;
  NodeSession& operator=(const NodeSession&) = delete;
  ~NodeSession();

  void receive(net::Message message);
  // True if its client is waiting for that step.
  bool holds(const Step* step) const;
  net::Channel& channel() { return *channel_; }

 private:
  using RequestId = std::uint64_t;
  using Handle = std::uint64_t;

  // A graph that the client has registered, with its steps. A step is queued until it fits the
  // graph's credit, and is then admitted. It holds its share of the credit until its result has
  // been sent.
  struct Part {
    std::shared_ptr<ServedGraph> graph;
    std::unique_ptr<NodeListings::Loan> loan;
    RequestId registration = 0;
    std::shared_ptr<const Job> job{};  // Null until the graph has opened.
    std::map<RequestId, std::shared_ptr<const StepRequest>> unanswered{};
    std::deque<RequestId> queued{};
    std::int64_t admitted = 0;
    std::int64_t step_bytes = 0;
    Trace::Clock::time_point opened = Trace::Clock::now();
    Trace::Clock::time_point next_profile{};
  };

  void handle(RequestId request, net::RegisterGraph& body);
  void handle(RequestId request, net::Release& body);
  void handle(RequestId request, net::Run& body);
  void handle(RequestId request, net::AskStatus& body);
  void handle(RequestId request, net::Submit& body);
  void handle(RequestId request, net::CancelJob& body);
  template <typename Other>
  void handle(RequestId /*request*/, Other& /*body*/) {
    throw net::RefusalError(net::Refusal::Cause::bad_request, "that message is not a request");
  }

  Part& part_at(Handle handle);
  void admit(Handle handle);
  void finish(Handle handle, RequestId request, const std::vector<SharedBatch>& results);
  // Answers all open requests of that part with `refusal`, and frees the part.
  void drop(Handle handle, const net::Refusal& refusal);
  std::int64_t credit_bytes() const {
    return node_.budget_bytes / std::max<std::int64_t>(node_.graphs, 1);
  }

  // Wraps `action` in a callback that any thread may call. The callback posts `action` to the event
  // loop, where it runs only if the session and the part still exist. A `handle` of 0 means no
  // part.
  template <typename... Arguments, typename Action>
  std::function<void(Arguments...)> later(Handle handle, const Action& action);

  NodeServices& node_;
  std::shared_ptr<net::Channel> channel_;
  std::map<Handle, Part> parts_;
};

}  // namespace headrace
