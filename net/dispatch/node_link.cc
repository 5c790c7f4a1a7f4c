#include "net/dispatch/node_link.h"

#include <algorithm>

namespace headrace::net {
namespace {

constexpr std::chrono::seconds kDialLimit(3);
constexpr std::chrono::seconds kSilenceLimit(3);

}  // namespace

std::shared_ptr<NodeLink> NodeLink::dial(EventLoop& loop, const Address& address,
                                         const ClusterKey& key, const BufferPool& pool,
                                         Handlers handlers) {
  auto link = std::make_shared<NodeLink>();
  link->clock_ = &loop.clock();
  link->handlers_ = std::move(handlers);
  loop.dial(address, kDialLimit,
            [&loop, key, pool, weak = std::weak_ptr(link)](std::unique_ptr<Socket> socket,
                                                           const std::string& reason) {
              const auto self = weak.lock();
              if (!self || self->closed_) return;
              if (!socket) return self->close({Closure::Kind::silent, reason});
              self->channel_ = std::make_shared<Channel>(loop, std::move(socket), key, false, pool,
                                                         kSilenceLimit);
              self->channel_->start({[weak](Message message) {
                                       if (const auto alive = weak.lock())
                                         alive->receive(std::move(message));
                                     },
                                     [weak](const Closure& closure) {
                                       if (const auto alive = weak.lock()) alive->close(closure);
                                     }});
            });
  return link;
}

void NodeLink::request(Body body, std::chrono::milliseconds deadline,
                       std::function<void(Body)> answer) {
  if (closed_ || !channel_) throw RefusalError(Refusal::Cause::lost, "the connection is closed");
  channel_->send({++last_request_, std::move(body)});
  pending_[last_request_] = {clock_->now() + deadline, std::move(answer)};
}

void NodeLink::receive(Message message) {
  if (const auto* hello = std::get_if<Hello>(&message.body)) return handlers_.greeted(*hello);
  if (std::holds_alternative<Draining>(message.body)) return handlers_.draining();
  if (const auto* crashing = std::get_if<Crashing>(&message.body)) {
    const std::string reason = "it crashed with " + crashing->signal;
    return close(crashing->is_anothers
                     ? Closure{Closure::Kind::silent, reason + " on the work of another graph"}
                     : Closure{Closure::Kind::crashed, reason});
  }
  const auto found = pending_.find(message.request);
  if (found == pending_.end()) throw Error("it answered a request that was never made");
  const std::function<void(Body)> answer = found->second.answer;
  if (!std::holds_alternative<Started>(message.body)) pending_.erase(found);
  answer(std::move(message.body));
}

void NodeLink::tick() {
  const auto self = shared_from_this();
  if (channel_ && !closed_) channel_->tick();
  const auto now = clock_->now();
  if (std::ranges::any_of(pending_, [&](const auto& entry) { return entry.second.due < now; })) {
    close({Closure::Kind::failed, "it did not answer a request within the deadline"});
  }
}

void NodeLink::close(const Closure& closure) {
  if (std::exchange(closed_, true)) return;
  const auto self = shared_from_this();
  if (channel_) channel_->close(closure);
  handlers_.closed(closure);
  for (const auto& [request, pending] : std::exchange(pending_, {}))
    pending.answer(refusal_after(closure));
}

}  // namespace headrace::net
