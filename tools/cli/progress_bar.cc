#include "tools/cli/progress_bar.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

namespace headrace::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval(100);
constexpr int kBarWidth = 24;
constexpr const char* kEraseLine = "\x1b[K";

}  // namespace

ProgressBar::ProgressBar(std::optional<std::int64_t> epochs)
    : on_terminal_(isatty(STDERR_FILENO) != 0), epochs_(epochs) {}

ProgressBar::~ProgressBar() {
  if (on_terminal_) std::fputs(kEraseLine, stderr);
}

void ProgressBar::update(std::int64_t epoch, const Checkpoint& reached, double samples_per_second) {
  const auto now = std::chrono::steady_clock::now();
  if (!on_terminal_ || now - last_drawn_ < kRedrawInterval) return;
  last_drawn_ = now;
  std::string bar;
  if (const std::int64_t size = reached.job.dataset_size; size > 0) {
    const std::int64_t done = reached.position.epoch > epoch ? size : reached.position.consumed;
    bar = fmt::format("[{:<{}}] {:3}%  ", std::string(done * kBarWidth / size, '#'), kBarWidth,
                      done * 100 / size);
  }
  // The cursor goes back to the start, so that a warning overwrites the bar.
  fmt::print(stderr, "epoch {}{}  {}{:.0f} samples/s{}\r", epoch + 1,
             epochs_ ? fmt::format("/{}", *epochs_) : "", bar, samples_per_second, kEraseLine);
}

}  // namespace headrace::cli
