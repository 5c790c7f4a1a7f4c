#include "operators/workers/worker_pool.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "core/system/log.h"
#include "core/system/start_thread.h"
#include "operators/workers/worker_link.h"

namespace headrace {
namespace {

// One death may be chance, and a second may be the same bad luck.
constexpr int kDeathsThatBlame = 3;
// Each place has a step in work and one or two done, and the consumer holds a few more.
constexpr std::size_t kSegmentsPerPlace = 4;
constexpr std::size_t kSpareSegments = 4;

void place_inputs(WorkerPool::Task& task, Segment& segment) {
  segment.rewind(0);
  std::memcpy(segment.at(segment.append(kMarkBytes), kMarkBytes).get(), &kNoMark, kMarkBytes);
  for (std::size_t index = 0; index < task.inputs.size(); ++index) {
    std::vector<Parcel::Placed>& placed = task.request.samples[index].tensors;
    placed.clear();
    for (const Tensor& tensor : task.inputs[index]) {
      const std::int64_t offset = segment.append(tensor.size_bytes());
      std::ranges::copy(tensor.bytes(), segment.at(offset, tensor.size_bytes()).get());
      placed.push_back({tensor.dtype(), tensor.shape(), offset});
    }
  }
}

std::int64_t last_mark(Segment& inputs) {
  std::int64_t mark = 0;
  std::memcpy(&mark, inputs.at(0, kMarkBytes).get(), kMarkBytes);
  return mark;
}

}  // namespace

WorkerPool::WorkerPool(int size, Start start)
    : start_(std::move(start)),
      stock_(std::make_shared<SegmentStock>(kSegmentsPerPlace * size + kSpareSegments)),
      places_(size) {
  try {
    for (int place = 0; place < size; ++place)
      places_[place].thread = net::start_thread("a worker", [this, place] { serve(place); });
  } catch (const MachineError&) {
    stop();
    throw;
  }
}

void WorkerPool::submit(Task task) {
  const std::scoped_lock lock(mutex_);
  if (is_stopped_) return;
  const std::int64_t order = task.step->order;
  tasks_.emplace(order, std::move(task));
  changed_.notify_all();
}

std::vector<int> WorkerPool::vacancies() {
  const std::scoped_lock lock(mutex_);
  std::vector<int> vacant;
  for (int place = 0; place < size() && !is_stopped_; ++place) {
    if (!places_[place].process) vacant.push_back(place);
  }
  return vacant;
}

void WorkerPool::adopt(int place, std::unique_ptr<WorkerProcess> process,
                       std::optional<int> last_exit_code) {
  const std::scoped_lock lock(mutex_);
  places_.at(place).process = std::move(process);
  places_[place].last_exit_code = last_exit_code;
  changed_.notify_all();
}

std::vector<int> WorkerPool::dismiss() {
  stock_->free_idle();
  const std::scoped_lock lock(mutex_);
  std::vector<int> busy;
  for (int index = 0; index < size(); ++index) {
    Place& place = places_[index];
    if (place.is_busy) busy.push_back(index);
    if (place.process) std::exchange(place.process, nullptr)->hang_up();
  }
  return busy;
}

void WorkerPool::stop() {
  std::multimap<std::int64_t, Task> dropped;  // They may hold a job, so they go after the lock.
  {
    const std::scoped_lock lock(mutex_);
    is_stopped_ = true;
    dropped.swap(tasks_);
    changed_.notify_all();
  }
  dismiss();
  for (Place& place : places_) {
    if (place.thread.joinable()) place.thread.join();
  }
}

void WorkerPool::serve(int place) {
  while (std::optional<Task> task = next_task(place)) {
    Answer answer;
    try {
      answer = compute(*task, place);
    } catch (const std::exception& error) {
      answer.parcel.fault = {owner_of(error), error.what()};
    }
    task->done(std::move(answer));
  }
}

std::optional<WorkerPool::Task> WorkerPool::next_task(int place) {
  std::unique_lock lock(mutex_);
  const auto is_ours = [&](const auto& entry) {
    return entry.second.place.value_or(place) == place;
  };
  changed_.wait(lock, [&] { return is_stopped_ || std::ranges::any_of(tasks_, is_ours); });
  if (is_stopped_) return std::nullopt;
  return std::move(tasks_.extract(std::ranges::find_if(tasks_, is_ours)).mapped());
}

WorkerPool::Answer WorkerPool::compute(Task& task, int place) {
  std::unique_ptr<Segment>& inputs = places_[place].inputs;
  for (std::map<std::int64_t, int> deaths;;) {
    if (!inputs) inputs = std::make_unique<Segment>();
    place_inputs(task, *inputs);
    std::unique_ptr<Segment> outputs = stock_->take();
    const std::shared_ptr<WorkerProcess> process = process_for(task, place);
    const auto begin = std::chrono::steady_clock::now();
    std::optional<Parcel> reply =
        process->ask(task.request, std::array{inputs->descriptor(), outputs->descriptor()});
    if (reply) {
      release(place, *process, false);
      Buffer memory = stock_->lend(std::move(outputs), reply->used_bytes);
      return {*std::move(reply), std::move(memory), place, begin};
    }
    // A process that was dismissed may still write to both segments, so neither is used again.
    const std::int64_t mark = last_mark(*std::exchange(inputs, nullptr));
    if (!release(place, *process, false)) continue;
    Fault cause = bury(task, place, *process);
    task.counters->add("workers_replaced");
    log_warning(fmt::format("Python worker {} {}; another takes its step", place, cause.text));
    if (++deaths[mark] < kDeathsThatBlame) continue;
    if (mark == kNoMark || task.request.killers.contains(mark)) {
      throw MachineError(fmt::format(
          "{} Python workers died while starting or between samples, and the last {}; see what "
          "they printed",
          kDeathsThatBlame, cause.text));
    }
    cause.text =
        fmt::format("{} workers died on it, and the last {}", kDeathsThatBlame, cause.text);
    task.request.killers[mark] = std::move(cause);
  }
}

std::shared_ptr<WorkerProcess> WorkerPool::process_for(const Task& task, int index) {
  Place& place = places_[index];
  std::unique_lock lock(mutex_);
  for (;;) {
    if (is_stopped_ || task.step->is_abandoned) throw Error("its step was abandoned");
    if (!place.process && start_) place.process = start_(index);
    if (place.process) break;
    // Nothing announces that a step was abandoned.
    changed_.wait_for(lock, std::chrono::milliseconds(50));
  }
  place.is_busy = true;
  return place.process;
}

bool WorkerPool::release(int index, const WorkerProcess& process, bool vacates) {
  Place& place = places_[index];
  const std::scoped_lock lock(mutex_);
  place.is_busy = false;
  if (place.process.get() != &process) return false;
  if (vacates) place.process.reset();
  return true;
}

Fault WorkerPool::bury(const Task& task, int index, const WorkerProcess& process) {
  // The cause is read before the place shows as vacant, since Python then reaps the process.
  std::optional<Fault> cause = process.cause_of_death();
  release(index, process, true);
  if (cause) return *std::move(cause);
  // Python knows it, and says it when it brings the next process.
  release(index, *process_for(task, index), false);
  const std::scoped_lock lock(mutex_);
  const std::optional<int> code = places_[index].last_exit_code;
  return code ? cause_of_exit(*code) : Fault{FaultOwner::machine, "ended"};
}

}  // namespace headrace
