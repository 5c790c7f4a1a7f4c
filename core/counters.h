#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace headrace {

using CounterValues = std::map<std::string, std::int64_t, std::less<>>;

// The named counts of one operator in one job, which appear in its profile. Thread-safe.
class Counters {
 public:
  // Throws Error past limits::kCounters different names. So many suggest that the operator builds
  // its names from the data, and the map would then grow without end.
  void add(std::string_view name, std::int64_t amount = 1);
  CounterValues values() const;

 private:
  mutable std::mutex mutex_;
  CounterValues values_;
};

}  // namespace headrace
