#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace headrace {

using CounterValues = std::map<std::string, std::int64_t, std::less<>>;

// What one operator has counted in one job, by name. Its profile shows them. Thread-safe.
class Counters {
 public:
  // Throws Error past limits::kCounters names, which shows that names are being made from data.
  void add(std::string_view name, std::int64_t amount = 1);
  CounterValues values() const;

 private:
  mutable std::mutex mutex_;
  CounterValues values_;
};

}  // namespace headrace
