#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "net/address.h"

namespace headrace::net {

// Reads a node list and resolves its names, now and every two seconds. DNS can stall, so that
// happens on a thread of its own, which the destructor waits for only briefly.
class NodeFinder {
 public:
  // Gets the numeric addresses, and the reasons why any entries gave none.
  using Found = std::function<void(const std::vector<Address>&, const std::string& unresolved)>;

  NodeFinder(std::vector<std::string> entries, Found found);
  NodeFinder(const NodeFinder&) = delete;
  NodeFinder& operator=(const NodeFinder&) = delete;
  // `found` is never called after this.
  ~NodeFinder();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace headrace::net
