#include "operators/readers/shards/index_progress.h"

#include <fmt/format.h>

#include "core/system/log.h"

namespace headrace {

void IndexProgress::count_one() {
  constexpr Clock::duration kLongestSilence = std::chrono::seconds(30);
  const std::scoped_lock lock(mutex_);
  const Clock::duration passed = Clock::now() - start_;
  if (++done_ == shard_count_ || passed < next_report_) return;
  next_report_ = passed + std::min(passed, kLongestSilence);
  const double left =
      std::chrono::duration<double>(passed).count() * (shard_count_ - done_) / done_;
  log_info(fmt::format("{}: indexed {} of {} shards; about {:.0f} {} left", subject_, done_,
                       shard_count_, left < 120 ? left : left / 60, left < 120 ? "s" : "minutes"));
}

}  // namespace headrace
