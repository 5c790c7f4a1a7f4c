#pragma once

#include <utility>

namespace headrace {

struct Step;

// While it lives, it says which step its thread is computing, so that a node that crashes can
// tell whose sample that was.
class RunningStep {
 public:
  explicit RunningStep(const Step& step) : outer_(std::exchange(slot(), &step)) {}
  RunningStep(const RunningStep&) = delete;
  RunningStep& operator=(const RunningStep&) = delete;
  ~RunningStep() { slot() = outer_; }

  // Of the calling thread, or null. A signal handler may ask.
  static const Step* current() { return slot(); }

 private:
  static const Step*& slot() {
    thread_local const Step* step = nullptr;
    return step;
  }

  const Step* outer_;
};

}  // namespace headrace
