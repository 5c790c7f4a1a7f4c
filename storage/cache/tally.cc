#include "storage/cache/tally.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "storage/cache_options.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

int open_tally(const fs::path& folder) {
  const fs::path path = folder / "tally";
  const auto try_opening = [&] { return open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666); };
  int descriptor = try_opening();
  if (descriptor >= 0) return descriptor;
  fs::create_directories(folder);
  descriptor = try_opening();
  if (descriptor < 0) fail_on_file(path, "open");
  return descriptor;
}

}  // namespace

Tally::Tally(const fs::path& folder, const std::function<void()>& while_waiting)
    : file_(open_tally(folder)) {
  using namespace std::chrono_literals;
  // Without locks, as on some cluster file systems, the counts can drift until the next survey.
  for (auto pause = 20us; flock(file_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
       pause = std::min(2 * pause, 2000us)) {
    while_waiting();
    std::this_thread::sleep_for(pause);
  }
  const auto is_in_range = [](std::int64_t count) {
    return count >= 0 && count <= CacheOptions::kMostBytes;
  };
  is_known_ = pread(file_.number(), bytes_.data(), sizeof(bytes_), 0) == sizeof(bytes_) &&
              std::ranges::all_of(bytes_, is_in_range);
  if (!is_known_) bytes_ = {};
}

Tally::~Tally() {
  // If this fails, the counts are off until the next survey.
  if (is_known_) std::ignore = pwrite(file_.number(), bytes_.data(), sizeof(bytes_), 0);
  flock(file_.number(), LOCK_UN);  // A child that was forked meanwhile shares the descriptor.
}

std::int64_t Tally::total() const { return std::reduce(bytes_.begin(), bytes_.end()); }

void Tally::set(const ByShelf<std::int64_t>& bytes) {
  bytes_ = bytes;
  is_known_ = true;
}

void Tally::remove(Shelf shelf, const fs::path& path) {
  std::error_code gone;
  const std::uintmax_t size = fs::file_size(path, gone);
  if (!gone && fs::remove(path, gone)) add(shelf, -on_disk(size));
}

}  // namespace headrace
