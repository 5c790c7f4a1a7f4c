#include "engine/job/meters.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace headrace {
namespace {

double to_seconds(Meters::Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

}  // namespace

void Meters::Stopwatch::start(Clock::time_point now) {
  if (depth++ == 0) since = now;
}

void Meters::Stopwatch::stop(Clock::time_point now) {
  if (--depth == 0) total += now - since;
}

double Meters::Stopwatch::seconds(Clock::time_point now) const {
  return to_seconds(depth > 0 && now > since ? total + (now - since) : total);
}

Meters::Meters(std::vector<OperatorProfile> stages, std::shared_ptr<Trace> trace)
    : stages_(std::move(stages)),
      active_(stages_.size()),
      spent_(stages_.size()),
      trace_(std::move(trace)) {}

void Meters::set_working(bool is_working) {
  const std::scoped_lock lock(mutex_);
  if (is_working == (working_.depth > 0)) return;
  const Clock::time_point now = Clock::now();
  if (!started_) started_ = now;
  if (is_working) finished_.reset();  // A seek can follow the end.
  is_working ? working_.start(now) : working_.stop(now);
}

void Meters::finish() {
  const std::scoped_lock lock(mutex_);
  if (!finished_) finished_ = Clock::now();
}

void Meters::enter(std::size_t stage) {
  const std::scoped_lock lock(mutex_);
  active_[stage].start(Clock::now());
}

void Meters::leave(std::size_t stage, std::int64_t samples, std::int64_t output_bytes) {
  const std::scoped_lock lock(mutex_);
  active_[stage].stop(Clock::now());
  stages_[stage].samples += samples;
  stages_[stage].step_bytes = std::max(stages_[stage].step_bytes, output_bytes);
}

void Meters::spend(std::size_t stage, Use use, std::int64_t step, Clock::time_point begin,
                   const std::string& track) {
  const Clock::time_point now = Clock::now();
  spent_[stage][static_cast<std::size_t>(use)] += (now - begin).count();
  if (!trace_) return;
  trace_->add({.track = track.empty() ? "thread " + std::to_string(syscall(SYS_gettid)) : track,
               .name = stages_[stage].name,
               .step = step,
               .begin = begin,
               .end = now});
}

void Meters::add_consumer_wait(Clock::time_point begin) {
  const Clock::time_point now = Clock::now();
  if (trace_) trace_->add({.track = "consumer", .name = "waits", .begin = begin, .end = now});
  const std::scoped_lock lock(mutex_);
  consumer_wait_ += now - begin;
}

Profile Meters::profile() const {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = finished_.value_or(Clock::now());
  const double seconds = to_seconds(now - started_.value_or(now));
  const double working = std::min(seconds, working_.seconds(now));
  Profile profile{.seconds = seconds,
                  .blocked_seconds = seconds - working,
                  .consumer_wait_seconds = to_seconds(consumer_wait_),
                  .operators = stages_};
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    const auto spent = [&](Use use) {
      return to_seconds(Clock::duration(spent_[stage][static_cast<std::size_t>(use)].load()));
    };
    OperatorProfile& entry = profile.operators[stage];
    entry.busy_seconds = spent(Use::busy);
    entry.waiting_seconds = spent(Use::waiting);
    entry.gpu_seconds = spent(Use::gpu);
    entry.starved_seconds = std::max(0.0, working - active_[stage].seconds(now));
  }
  return profile;
}

}  // namespace headrace
