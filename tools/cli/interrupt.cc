#include "tools/cli/interrupt.h"

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <cstdlib>

#include "core/system/start_thread.h"

namespace headrace::cli {
namespace {

constexpr std::chrono::milliseconds kGrace(500);

sigset_t watched_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

}  // namespace

InterruptWatch::InterruptWatch() {
  const sigset_t signals = watched_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  thread_ = net::start_thread("signals", [this] { watch(); });
}

InterruptWatch::~InterruptWatch() {
  {
    const std::scoped_lock lock(mutex_);
    finished_ = true;
    pthread_kill(thread_.native_handle(), SIGINT);  // Only to wake it.
  }
  finished_changed_.notify_all();
  thread_.join();
}

void InterruptWatch::set_stop(std::function<void()> stop) {
  const std::scoped_lock lock(mutex_);
  stop_ = std::move(stop);
  if (stop_ && exit_status_ != 0) stop_();
}

void InterruptWatch::watch() {
  const sigset_t signals = watched_signals();
  int signal = 0;
  sigwait(&signals, &signal);
  std::unique_lock lock(mutex_);
  if (finished_) return;
  exit_status_ = 128 + signal;
  if (stop_) stop_();
  // Safe at any moment, since checkpoints are replaced atomically.
  if (!finished_changed_.wait_for(lock, kGrace, [this] { return finished_; }))
    std::_Exit(exit_status_);
}

}  // namespace headrace::cli
