#include "net/dispatch/node_finder.h"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/error.h"
#include "core/system/start_thread.h"

namespace headrace::net {
namespace {

constexpr std::chrono::seconds kInterval(2);
constexpr std::chrono::milliseconds kPatience(200);

std::vector<Address> find(const std::vector<std::string>& entries, std::string& unresolved) {
  std::vector<Address> numeric;
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      unresolved = error.what();
    }
  };
  attempt([&] {
    for (const Address& address : read_node_list(entries)) {
      attempt([&] { std::ranges::copy(resolve(address), std::back_inserter(numeric)); });
    }
  });
  if (numeric.empty() && unresolved.empty()) unresolved = "the node list is empty";
  return numeric;
}

}  // namespace

struct NodeFinder::State {
  std::mutex mutex;
  std::condition_variable changed;
  Found found;
  bool has_ended = false;
  std::thread thread;
};

NodeFinder::NodeFinder(std::vector<std::string> entries, Found found)
    : state_(std::make_shared<State>()) {
  state_->found = std::move(found);
  state_->thread = start_thread("finding nodes", [state = state_, entries = std::move(entries)] {
    for (bool going = true; going;) {
      std::string unresolved;
      const std::vector<Address> addresses = find(entries, unresolved);
      std::unique_lock lock(state->mutex);
      if (state->found) state->found(addresses, unresolved);
      going = !state->changed.wait_for(lock, kInterval, [&] { return !state->found; });
      state->has_ended = !going;
    }
    state->changed.notify_all();
  });
}

NodeFinder::~NodeFinder() {
  std::unique_lock lock(state_->mutex);
  state_->found = nullptr;
  state_->changed.notify_all();
  const bool ended =
      state_->changed.wait_for(lock, kPatience, [this] { return state_->has_ended; });
  lock.unlock();
  ended ? state_->thread.join() : state_->thread.detach();
}

}  // namespace headrace::net
