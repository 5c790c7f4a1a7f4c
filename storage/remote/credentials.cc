#include "storage/remote/credentials.h"

#include <algorithm>

#include "core/error.h"

namespace headrace {
namespace {

using namespace std::chrono_literals;
using WallClock = std::chrono::system_clock;

constexpr WallClock::duration kRenewalMargin = 5min;
// A source may give the same credentials again, or fail, and must not be asked in a tight loop.
constexpr WallClock::duration kLeastSearchInterval = 500ms;
constexpr WallClock::duration kSlowSearchInterval = 5min;

}  // namespace

void RenewedCredentials::take_result() {
  const Credentials::Time now = WallClock::now();
  try {
    Credentials found = search_.get();
    if (found.expiry <= now)
      throw MachineError("the credentials that were found have expired, or the clock is wrong");
    current_ = std::make_shared<const Credentials>(std::move(found));
    failure_ = nullptr;
  } catch (const std::exception&) {
    failure_ = std::current_exception();  // The old ones serve for as long as they last.
  }
  const Credentials::Time expiry = current_ ? current_->expiry : now;
  const WallClock::duration left = expiry - now;
  const WallClock::duration margin = std::min(left / 2, kRenewalMargin);
  next_search_ = now + std::max(kLeastSearchInterval, failure_ ? margin / 4 : left - margin);
}

std::shared_ptr<const Credentials> RenewedCredentials::current() {
  const std::scoped_lock lock(mutex_);
  if (search_.valid() && search_.wait_for(0s) == std::future_status::ready) take_result();
  const Credentials::Time now = WallClock::now();
  if (!search_.valid() && now >= next_search_)
    search_ = std::async(std::launch::async, find_, was_refused_, std::cref(stop_));
  if (current_ && now < current_->expiry) return current_;
  if (failure_ && !search_.valid()) std::rethrow_exception(failure_);
  return nullptr;
}

bool RenewedCredentials::renew(const std::shared_ptr<const Credentials>& refused) {
  const std::scoped_lock lock(mutex_);
  if (current_ != refused) return true;
  // A public bucket may refuse every key that it lacks, and each search holds up all requests.
  if (refused->key_id.empty() && refused->token.empty()) {
    if (WallClock::now() < next_slow_search_) return false;
    next_slow_search_ = WallClock::now() + kSlowSearchInterval;
  }
  current_ = nullptr;
  next_search_ = {};
  was_refused_ = true;
  return true;
}

}  // namespace headrace
