#include "net/dispatch/node_reports.h"

#include <algorithm>

namespace headrace::net {

void NodeReports::note(const std::string& address, std::uint64_t instance, const Result& result) {
  const std::scoped_lock lock(mutex_);
  Report& report = by_address_[address];
  if (report.instance != instance) report = {instance};
  if (result.profile) report.profile = *result.profile;
  report.profile.node = address;
  if (!trace_) return;
  report.offset = std::min(report.offset, Trace::Clock::now() - result.sent);
  for (Trace::Span span : result.spans) {
    if (span.node.empty()) span.node = address;
    span.begin += report.offset;
    span.end += report.offset;
    trace_->add(std::move(span));
  }
}

std::vector<Profile> NodeReports::profiles() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Profile> profiles;
  profiles.reserve(by_address_.size());
  for (const auto& [address, report] : by_address_) profiles.push_back(report.profile);
  return profiles;
}

}  // namespace headrace::net
