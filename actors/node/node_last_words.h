#pragma once

#include <optional>
#include <string>

// Lets a node tell its clients that it has crashed. Otherwise they would only see the connection
// close, and could not tell whether a sample crashed the node or someone killed it.
namespace headrace {

struct Step;

// From now on, a thread that faults sleeps for a second before the process dies as it would have.
// The node's event loop uses that time to tell the clients. This changes the signal handlers of the
// whole process, so call it only in a program that is nothing but a node.
void linger_on_crash();

struct Crash {
  std::string signal{};
  const Step* step = nullptr;  // The step that the thread was computing, or null.
};

// Returns the crash while the thread that faulted is sleeping, and nothing before that.
std::optional<Crash> crash_in_progress();

}  // namespace headrace
