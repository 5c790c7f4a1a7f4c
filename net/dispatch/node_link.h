#pragma once

#include <functional>
#include <map>
#include <memory>

#include "net/transport/channel.h"
#include "net/transport/link.h"

namespace headrace::net {

// A link over a socket: requests, their answers and their deadlines. It lives on its loop's thread.
class NodeLink final : public Link, public std::enable_shared_from_this<NodeLink> {
 public:
  // `address` is numeric.
  static std::shared_ptr<NodeLink> dial(EventLoop& loop, const Address& address,
                                        const ClusterKey& key, const BufferPool& pool,
                                        Handlers handlers);

  void request(Body body, std::chrono::milliseconds deadline,
               std::function<void(Body)> answer) override;
  void tick() override;
  void close(const Closure& closure) override;

 private:
  struct Pending {
    Time due;
    std::function<void(Body)> answer;
  };

  void receive(Message message);

  WakingClock* clock_ = nullptr;
  Handlers handlers_;
  std::shared_ptr<Channel> channel_;
  std::map<std::uint64_t, Pending> pending_;
  std::uint64_t last_request_ = 0;
  bool closed_ = false;
};

}  // namespace headrace::net
