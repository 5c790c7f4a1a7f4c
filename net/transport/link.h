#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "net/address.h"
#include "net/messages.h"

namespace headrace::net {

// Why a connection is over.
struct Closure {
  enum class Kind : std::uint8_t {
    ended,    // The peer closed it, or was killed.
    crashed,  // The peer said that it was dying of a fault in its own code.
    silent,   // Frozen or cut off, or gone through no fault of this connection's.
    failed,   // A request ran out of time, or this side could not take a message in.
    wrong_key,
    left,  // We closed it.
  };

  Kind kind = Kind::ended;
  std::string reason{};
};

// A client's connection to one node. It is all that dispatching knows of the network.
class Link {
 public:
  struct Handlers {
    std::function<void(const Hello&)> greeted;
    std::function<void()> draining;
    // Once. After it, each open request is answered by `refusal_after`.
    std::function<void(const Closure&)> closed;
  };

  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  // `answer` is called once, and before that for a Started, but never from within this call. Past
  // the deadline the link is closed. Throws Error if the request is over a limit.
  virtual void request(Body body, std::chrono::milliseconds deadline,
                       std::function<void(Body)> answer) = 0;
  // Call it a few times a second.
  virtual void tick() = 0;
  virtual void close(const Closure& closure) = 0;
};

// Starts connecting to a numeric address. No handler runs from within the call.
using Dial = std::function<std::shared_ptr<Link>(const Address&, Link::Handlers)>;

inline Refusal refusal_after(const Closure& closure) {
  return {
      closure.kind == Closure::Kind::failed ? Refusal::Cause::machine_fault : Refusal::Cause::lost,
      closure.reason};
}

// Registering a graph lists its dataset, and a step can be large, so these are generous. A dead or
// frozen node is found much sooner, by its silence.
inline constexpr std::chrono::minutes kRegisterDeadline(30);
inline constexpr std::chrono::minutes kStepDeadline(10);
inline constexpr std::chrono::seconds kQueryDeadline(10);
inline constexpr std::chrono::milliseconds kTickInterval(50);

}  // namespace headrace::net
