#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "net/address.h"
#include "net/transport/waking_clock.h"

namespace headrace::net {

// A non-blocking TCP connection. Handlers run on its loop, and never after it is destroyed.
class Socket {
 public:
  virtual ~Socket() = default;

  virtual int descriptor() = 0;
  virtual std::string peer() const = 0;
  virtual void when_readable(std::function<void()> handler) = 0;
  virtual void when_writable(std::function<void()> handler) = 0;
};

// One thread for all of a client's or a node's connections, so that their state needs no locks.
// Only `post` and `stop` may be called from other threads. This is the only place that knows Asio.
class EventLoop {
 public:
  using Clock = std::chrono::steady_clock;

  // Throws MachineError.
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  // Its sockets must be gone.
  ~EventLoop();

  void post(std::function<void()> action);
  // Waits for the running handler, and drops all others. Not from the loop's own thread.
  void stop();

  // For deadlines. `every` keeps it wound.
  WakingClock& clock();
  void every(std::chrono::milliseconds interval, std::function<void()> action);
  // `address` is numeric. `done` gets null and a reason on failure.
  void dial(const Address& address, std::chrono::milliseconds deadline,
            std::function<void(std::unique_ptr<Socket>, const std::string&)> done);
  // Returns the address with its real port. Throws Error.
  Address listen(const Address& address, std::function<void(std::unique_ptr<Socket>)> accepted);
  void stop_listening();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headrace::net
