#include "storage/remote/helper_program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "core/file.h"
#include "core/system/text.h"

namespace headrace {
namespace {

constexpr std::chrono::seconds kHelperPatience(60);
constexpr std::size_t kMostHelperBytes = 64 << 10;

std::string written_to(const FileDescriptor& file) {
  std::string text(kMostHelperBytes, '\0');
  text.resize(std::max<ssize_t>(0, pread(file.number(), text.data(), text.size(), 0)));
  return std::string(trim(text));
}

}  // namespace

HelperResult run_helper(std::vector<std::string> words, const std::atomic<bool>& stop) {
  // Files in memory, since pipes would have to be drained while it runs.
  const FileDescriptor output(memfd_create("output", MFD_CLOEXEC));
  const FileDescriptor errors(memfd_create("errors", MFD_CLOEXEC));
  if (output.number() < 0 || errors.number() < 0) fail_on_file(words[0], "start");
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.number(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.number(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t id = 0;
  const int error = posix_spawnp(&id, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT) return {kNotInstalled};
  if (error != 0) fail_on_file(words[0], "start", error);

  int status = 0;
  const auto deadline = std::chrono::steady_clock::now() + kHelperPatience;
  while (TEMP_FAILURE_RETRY(waitpid(id, &status, WNOHANG)) == 0) {
    if (stop || std::chrono::steady_clock::now() > deadline) {
      kill(id, SIGKILL);
      TEMP_FAILURE_RETRY(waitpid(id, nullptr, 0));
      throw MachineError(words[0] + " gave no credentials within a minute");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  const std::string said = written_to(errors);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 1, written_to(output),
          said.substr(said.rfind('\n') + 1)};
}

}  // namespace headrace
