#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

namespace headrace {

// What a job has learnt about servers: where they redirect a URL, and how long they want to be left
// alone. Thread-safe.
class Routes {
 public:
  using Clock = std::chrono::steady_clock;

  // Where `url` was redirected, or `url` itself. Nothing while another request is finding that out.
  std::optional<std::string> target_of(const std::string& url);
  void remember(const std::string& url, std::string target);
  // For a target that no longer serves, as when its signature has expired. Returns true to the one
  // caller that is to ask `url` again. The others wait for its answer, in `target_of`.
  bool forget(const std::string& url, const std::string& target);

  // Holds back all requests to the origin of `url`.
  void pause(const std::string& url, std::chrono::seconds length);
  Clock::duration pause_left(const std::string& url);

 private:
  struct Redirect {
    std::string target{};  // Empty once it is forgotten.
    Clock::time_point awaited_until{};
  };

  std::mutex mutex_;
  std::unordered_map<std::string, Redirect> redirects_;
  std::map<std::string, Clock::time_point> pauses_;  // By origin.
};

}  // namespace headrace
