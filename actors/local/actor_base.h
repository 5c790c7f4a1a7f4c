#pragma once

#include <atomic>
#include <caf/typed_event_based_actor.hpp>
#include <utility>

namespace headrace {

// The base of every actor here. `Handle` is its typed handle.
//
// What a sender did before sending happens before the receiver's handler runs. CAF sees to that
// with atomics inside its own library, which the distribution builds without ThreadSanitizer. So
// this class repeats that order with an atomic that the sanitizer can see. Without it, all data
// that travels in a message would be reported as a race.
template <typename Handle>
class ActorBase : public Handle::base {
 public:
  explicit ActorBase(caf::actor_config& config) : Handle::base(config) {}

  using Handle::base::enqueue;
  void enqueue(caf::mailbox_element_ptr element, caf::execution_unit* sender) override {
    pass_through_mailbox();
    Handle::base::enqueue(std::move(element), sender);
  }

  using Handle::base::consume;
  caf::invoke_message_result consume(caf::mailbox_element& element) override {
    pass_through_mailbox();
    const caf::invoke_message_result result = Handle::base::consume(element);
    pass_through_mailbox();  // The next message may be handled on another thread.
    return result;
  }

 private:
  void pass_through_mailbox() { passes_.fetch_add(1, std::memory_order_acq_rel); }

  std::atomic<unsigned> passes_ = 0;
};

}  // namespace headrace
