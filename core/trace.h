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

  // If its track's last span is of the same name and step, and has just ended, that one grows.
  void add(Span span);
  std::vector<Span> spans() const;
  // Also forgets them.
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
