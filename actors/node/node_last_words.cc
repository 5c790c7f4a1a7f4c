#include "actors/node/node_last_words.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <ctime>
#include <mutex>

#include "engine/stages/running_step.h"

namespace headrace {
namespace {

struct FaultSignal {
  int number;
  const char* name;
};

constexpr std::array<FaultSignal, 5> kFaultSignals{{{SIGSEGV, "SIGSEGV"},
                                                    {SIGBUS, "SIGBUS"},
                                                    {SIGILL, "SIGILL"},
                                                    {SIGFPE, "SIGFPE"},
                                                    {SIGABRT, "SIGABRT"}}};
// The node's event loop looks for a crash at every tick, and this covers several ticks. If the
// fault has blocked the loop too, the node dies without telling anyone.
constexpr timespec kLinger{.tv_sec = 1, .tv_nsec = 0};

struct Watch {
  std::array<struct sigaction, NSIG> earlier_actions{};
  std::atomic<const Step*> step = nullptr;
  std::atomic<int> signal = 0;
};

Watch& watch() {
  static constinit Watch state;
  return state;
}

void on_fault(int number, siginfo_t* info, void* /*context*/) {
  const bool was_sent = info->si_code <= 0;
  if (!was_sent || info->si_pid == getpid()) {
    watch().step = RunningStep::current();
    watch().signal = number;
    nanosleep(&kLinger, nullptr);
  }
  sigaction(number, &watch().earlier_actions[number], nullptr);
  // The earlier handler must now get the signal. A faulting instruction raises it again by itself
  // when this returns, but a signal that was sent must be raised here.
  if (was_sent) std::raise(number);
}

}  // namespace

void linger_on_crash() {
  static std::once_flag once;
  std::call_once(once, [] {
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (const FaultSignal& fault : kFaultSignals)
      sigaction(fault.number, &action, &watch().earlier_actions[fault.number]);
  });
}

std::optional<Crash> crash_in_progress() {
  for (const FaultSignal& fault : kFaultSignals) {
    if (fault.number == watch().signal) return Crash{fault.name, watch().step};
  }
  return std::nullopt;
}

}  // namespace headrace
