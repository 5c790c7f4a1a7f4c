#pragma once

#include <optional>
#include <string>

// Lets a node tell its clients that it has crashed. They cannot otherwise tell a sample that
// crashes nodes from an operator who kills them.
namespace headrace {

struct Step;

// From now on, a thread that faults waits a moment before the process dies as it would have. It
// changes the handlers of the whole process, and so is for a program that is only a node.
void linger_on_crash();

struct Crash {
  std::string signal{};
  const Step* step = nullptr;  // That the thread was computing, if it was.
};

// Set during that moment.
std::optional<Crash> crash_in_progress();

}  // namespace headrace
