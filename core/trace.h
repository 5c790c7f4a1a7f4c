#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace headrace {

// A timeline of what threads and GPU streams did, here and on nodes. Thread-safe.
class Trace {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr std::size_t kMostSpans = 1'000'000;  // Later ones are dropped, with a warning.

  struct Span {
    std::string node{};  // Empty for this process.
    std::string track{};
    std::string name{};
    std::int64_t step = 0;
    Clock::time_point begin{};
    Clock::time_point end{};
  };

  // A span that directly continues its track's last one, with the same name and step, extends that
  // one instead of being added.
  void add(Span span);
  std::vector<Span> spans() const;
  // Returns the spans and removes them from the trace.
  std::vector<Span> take();

  // In the Trace Event format, which Perfetto opens.
  std::string to_json() const;

 private:
  mutable std::mutex mutex_;
  std::vector<Span> spans_;
  std::map<std::string, std::size_t> last_of_track_;
  bool has_warned_ = false;
};

}  // namespace headrace
