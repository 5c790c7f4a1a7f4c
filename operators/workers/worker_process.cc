#include "operators/workers/worker_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

namespace headrace {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

// Runs `words` with the descriptors `kept` still open. Returns the new process's id.
pid_t spawn(std::vector<std::string> words, std::initializer_list<int> kept) {
  // With a fixed seed, sets have the same order on all nodes.
  std::vector<std::string> variables = {"PYTHONHASHSEED=0"};
  for (char** variable = environ; *variable != nullptr; ++variable)
    variables.emplace_back(*variable);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int descriptor : kept)
    posix_spawn_file_actions_adddup2(&actions, descriptor, descriptor);
  pid_t id = 0;
  const int error = posix_spawnp(&id, words[0].c_str(), &actions, nullptr,
                                 pointers_to(words).data(), pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw MachineError(fmt::format("cannot start {}: {}; see the node's flag --python", words[0],
                                   std::generic_category().message(error)));
  }
  return id;
}

}  // namespace

WorkerProcess::~WorkerProcess() {
  hang_up();
  if (!is_own_) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

std::unique_ptr<WorkerProcess> WorkerProcess::start_python(const PythonAccess& python, int program,
                                                           int place, int count) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_on_file("a worker's socket", "create");
  const FileDescriptor theirs(ends[1]);
  std::vector<std::string> words = {python.interpreter, "-m", "headrace._workers.node"};
  for (const int number : {theirs.number(), program, place, count})
    words.push_back(std::to_string(number));
  words.insert(words.end(), python.modules.begin(), python.modules.end());
  auto process = std::make_unique<WorkerProcess>(0, ends[0], false);
  process->id_ = spawn(std::move(words), {theirs.number(), program});
  process->is_own_ = true;
  return process;
}

std::optional<Parcel> WorkerProcess::ask(const Parcel& request,
                                         std::span<const int> segments) const {
  constexpr int kCheckMilliseconds = 500;
  if (!send_parcel(socket_.number(), request, segments)) return std::nullopt;
  // A child of the worker may hold its socket open after it has died.
  for (pollfd readable{socket_.number(), POLLIN, 0}; poll(&readable, 1, kCheckMilliseconds) <= 0;) {
    if (has_ended()) return std::nullopt;
  }
  return receive_parcel(socket_.number());
}

void WorkerProcess::hang_up() const { shutdown(socket_.number(), SHUT_RDWR); }

std::optional<int> WorkerProcess::exit_code() const {
  siginfo_t status{};
  if (waitid(P_PID, id_, &status, WEXITED | WNOHANG | WNOWAIT) != 0 || status.si_pid == 0)
    return std::nullopt;
  return status.si_code == CLD_EXITED ? status.si_status : -status.si_status;
}

bool WorkerProcess::has_ended() const { return exit_code() || kill(id_, 0) != 0; }

std::optional<Fault> WorkerProcess::cause_of_death() const {
  constexpr int kTries = 400;  // A process closes its socket a little before it has ended.
  for (int tries = 0; !has_ended(); ++tries) {
    if (tries == kTries) return Fault{FaultOwner::sample, "closed its connection"};
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  const std::optional<int> code = exit_code();
  return code ? std::optional(cause_of_exit(*code)) : std::nullopt;
}

Fault cause_of_exit(int code) {
  if (code >= 0) return {FaultOwner::sample, fmt::format("exited with status {}", code)};
  const int number = -code;
  if (number == SIGKILL)
    return {FaultOwner::machine, "was killed (SIGKILL), as happens when memory runs out"};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc and musl share no buffer among threads for it.
  const char* name = strsignal(number);
  return {number == SIGTERM || number == SIGHUP ? FaultOwner::machine : FaultOwner::sample,
          fmt::format("was ended by signal {} ({})", number, name)};
}

}  // namespace headrace
