#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "operators/step.h"
#include "operators/workers/parcel.h"
#include "operators/workers/segment.h"
#include "operators/workers/worker_process.h"

namespace headrace {

// Has whole steps computed by worker processes. It has a fixed number of places, each with a thread
// that takes the oldest step, passes it to that place's process, and waits for the answer. No
// thread needs Python's lock. Thread-safe.
//
// A thread keeps its step when its process dies, and passes it to the next process in that place.
// Say that sample 7 of a step crashes the library that reads it:
//
//   process 1   marks samples 0 to 7, and dies
//   process 2   the same
//   process 3   the same. That is the third death at the mark 7, so 7 becomes a killer.
//   process 4   is told so, gives sample 7 a fault without computing it, and finishes the step.
class WorkerPool {
 public:
  struct Answer {
    Parcel parcel;
    Buffer memory{};  // The offsets of the parcel's tensors count from here.
    int place = 0;
    std::chrono::steady_clock::time_point begin = std::chrono::steady_clock::now();
  };
  struct Task {
    Parcel request;
    std::vector<std::vector<Tensor>> inputs{};  // For each sample of the request.
    SharedStep step{};
    Counters* counters = nullptr;
    std::optional<int> place{};  // If set, only that place may take it.
    std::function<void(Answer)> done{};
  };
  using Start = std::function<std::unique_ptr<WorkerProcess>(int place)>;

  // A place calls `start` whenever it needs a process. Without `start`, it waits for `adopt`.
  // Throws MachineError if the threads cannot start.
  explicit WorkerPool(int size, Start start = nullptr);
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool() { stop(); }

  int size() const { return static_cast<int>(places_.size()); }
  void submit(Task task);

  // The places that have no process. A fork is safe only on a thread that is running Python, so the
  // trainer's thread fills them.
  std::vector<int> vacancies();
  // `last_exit_code` is that of the process that it replaces.
  void adopt(int place, std::unique_ptr<WorkerProcess> process, std::optional<int> last_exit_code);
  // Lets all processes go, and returns the places of those that were at work. Their steps go to the
  // next processes, unless they are abandoned.
  std::vector<int> dismiss();
  // Also drops all steps. No `done` runs after it.
  void stop();

 private:
  struct Place {
    std::shared_ptr<WorkerProcess> process;
    bool is_busy = false;
    std::optional<int> last_exit_code;
    std::unique_ptr<Segment> inputs;  // Only the place's thread uses it.
    std::thread thread;
  };

  void serve(int place);
  std::optional<Task> next_task(int place);
  Answer compute(Task& task, int place);
  // Waits until that place has one. Throws Error if nobody wants the task any more.
  std::shared_ptr<WorkerProcess> process_for(const Task& task, int index);
  // Ends what `process_for` began. Returns false if the pool has dismissed `process` meanwhile.
  bool release(int index, const WorkerProcess& process, bool vacates);
  // Vacates the place of a process that has died, and returns the cause.
  Fault bury(const Task& task, int index, const WorkerProcess& process);

  Start start_;
  std::shared_ptr<SegmentStock> stock_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Place> places_;
  std::multimap<std::int64_t, Task> tasks_;  // By their steps' order.
  bool is_stopped_ = false;
};

}  // namespace headrace
