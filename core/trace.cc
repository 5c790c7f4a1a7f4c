#include "core/trace.h"

#include <fmt/format.h>

#include <utility>

#include "core/system/log.h"

namespace headrace {

void Trace::add(Span span) {
  constexpr std::chrono::microseconds kSeam(50);
  const std::scoped_lock lock(mutex_);
  const std::string track = span.node + '\n' + span.track;
  if (const auto found = last_of_track_.find(track); found != last_of_track_.end()) {
    Span& last = spans_[found->second];
    // The spans of a track must not overlap. A node's can seem to, since the offset of its clock is
    // only estimated.
    span.begin = std::max(span.begin, last.end);
    span.end = std::max(span.end, span.begin);
    if (last.step == span.step && last.name == span.name && span.begin - last.end < kSeam) {
      last.end = span.end;
      return;
    }
  }
  if (spans_.size() < kMostSpans) {
    last_of_track_[track] = spans_.size();
    spans_.push_back(std::move(span));
  } else if (!std::exchange(has_warned_, true)) {
    log_warning(fmt::format("the trace ends here, at its limit of {} spans", kMostSpans));
  }
}

std::vector<Trace::Span> Trace::spans() const {
  const std::scoped_lock lock(mutex_);
  return spans_;
}

std::vector<Trace::Span> Trace::take() {
  const std::scoped_lock lock(mutex_);
  last_of_track_.clear();
  return std::exchange(spans_, {});
}

}  // namespace headrace
