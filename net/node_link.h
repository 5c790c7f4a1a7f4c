#pragma once

#include <functional>
#include <map>
#include <memory>

#include "net/channel.h"

namespace headrace::net {

// A client's connection to one node: requests, their answers and their deadlines. It lives on its
// loop's thread.
class NodeLink : public std::enable_shared_from_this<NodeLink> {
 public:
  struct Handlers {
    std::function<void(const Hello&)> greeted;
    std::function<void()> draining;
    // Once. After it, each open request is answered by a Refusal whose cause is `lost`.
    std::function<void(const Closure&)> closed;
  };

  // `address` is numeric.
  static std::shared_ptr<NodeLink> dial(EventLoop& loop, const Address& address,
                                        const ClusterKey& key, const BufferPool& pool,
                                        Handlers handlers);

  // `answer` is called once, and before that for a Started, but never from within this call. Past
  // the deadline the link is closed. Throws Error if the request is over a limit.
  void request(Body body, std::chrono::milliseconds deadline, std::function<void(Body)> answer);
  // Call it a few times a second.
  void tick();
  void close(const Closure& closure);

 private:
  struct Pending {
    EventLoop::Clock::time_point due;
    std::function<void(Body)> answer;
  };

  void receive(Message message);

  Handlers handlers_;
  std::shared_ptr<Channel> channel_;
  std::map<std::uint64_t, Pending> pending_;
  std::uint64_t last_request_ = 0;
  bool closed_ = false;
};

// Registering a graph lists its dataset, and a step can be large, so these are generous. A dead or
// frozen node is found much sooner, by its silence.
inline constexpr std::chrono::minutes kRegisterDeadline(30);
inline constexpr std::chrono::minutes kStepDeadline(10);
inline constexpr std::chrono::seconds kQueryDeadline(10);
inline constexpr std::chrono::milliseconds kTickInterval(50);

}  // namespace headrace::net
