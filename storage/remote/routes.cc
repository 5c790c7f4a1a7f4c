#include "storage/remote/routes.h"

#include <fmt/format.h>

#include "core/system/log.h"
#include "storage/location.h"

namespace headrace {
namespace {

constexpr std::size_t kMostRemembered = 1 << 16;
constexpr std::chrono::seconds kRedirectPatience(2);
constexpr std::chrono::seconds kPauseWorthTelling(5);

}  // namespace

std::optional<std::string> Routes::target_of(const std::string& url) {
  const std::scoped_lock lock(mutex_);
  const auto found = redirects_.find(url);
  if (found == redirects_.end()) return url;
  if (!found->second.target.empty()) return found->second.target;
  return Clock::now() < found->second.awaited_until ? std::nullopt : std::optional(url);
}

void Routes::remember(const std::string& url, std::string target) {
  const std::scoped_lock lock(mutex_);
  if (redirects_.size() == kMostRemembered) redirects_.erase(redirects_.begin());
  redirects_[url] = {std::move(target)};
}

bool Routes::forget(const std::string& url, const std::string& target) {
  const std::scoped_lock lock(mutex_);
  const auto found = redirects_.find(url);
  if (found == redirects_.end() || found->second.target != target) return false;
  found->second = {.awaited_until = Clock::now() + kRedirectPatience};
  return true;
}

void Routes::pause(const std::string& url, std::chrono::seconds length) {
  const std::scoped_lock lock(mutex_);
  Clock::time_point& end = pauses_[origin_of(url)];
  if (end < Clock::now() && length >= kPauseWorthTelling) {
    log_warning(
        fmt::format("{} limits requests, and asks to wait {} s", origin_of(url), length.count()));
  }
  end = std::max(end, Clock::now() + length);
}

Routes::Clock::duration Routes::pause_left(const std::string& url) {
  const std::scoped_lock lock(mutex_);
  const auto found = pauses_.empty() ? pauses_.end() : pauses_.find(origin_of(url));
  return found == pauses_.end() ? Clock::duration()
                                : std::max(Clock::duration(), found->second - Clock::now());
}

}  // namespace headrace
