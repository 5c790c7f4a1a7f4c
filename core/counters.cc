#include "core/counters.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/limits.h"

namespace headrace {

void Counters::add(std::string_view name, std::int64_t amount) {
  const std::scoped_lock lock(mutex_);
  auto found = values_.find(name);
  if (found == values_.end()) {
    if (std::ssize(values_) == limits::kCounters)
      throw Error(fmt::format("has more than the limit of {} counters", limits::kCounters));
    found = values_.emplace(name, 0).first;
  }
  found->second += amount;
}

CounterValues Counters::values() const {
  const std::scoped_lock lock(mutex_);
  return values_;
}

}  // namespace headrace
