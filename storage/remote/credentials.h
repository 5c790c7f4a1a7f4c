#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace headrace {

// What proves to a service who is asking. All empty for an anonymous reader.
struct Credentials {
  using Time = std::chrono::system_clock::time_point;

  std::string key_id{};
  std::string secret{};
  std::string token{};  // AWS's session token, or a bearer token.
  Time expiry = Time::max();
};

// Keeps credentials current. They are found on a thread of their own, before they expire, so that
// requests seldom wait and the threads that drive connections never do. Thread-safe.
class RenewedCredentials {
 public:
  // It may take seconds, and should end soon once `stop` is set. `was_refused` says that a service
  // has turned some credentials down, so that slow sources are worth asking.
  using Find = std::function<Credentials(bool was_refused, const std::atomic<bool>& stop)>;

  explicit RenewedCredentials(Find find) : find_(std::move(find)) {}
  RenewedCredentials(const RenewedCredentials&) = delete;
  RenewedCredentials& operator=(const RenewedCredentials&) = delete;
  ~RenewedCredentials() { stop_ = true; }

  // Null while there are no valid ones and the search for them goes on. Never waits. Throws what
  // the last search threw, if it left none.
  std::shared_ptr<const Credentials> current();
  // Has them found anew, unless that has been done since `refused` were. False if another try
  // would be in vain.
  bool renew(const std::shared_ptr<const Credentials>& refused);

 private:
  void take_result();

  Find find_;
  std::atomic<bool> stop_ = false;
  std::mutex mutex_;
  std::shared_ptr<const Credentials> current_;
  std::exception_ptr failure_;
  Credentials::Time next_search_{};
  bool was_refused_ = false;
  Credentials::Time next_slow_search_{};  // While there are none.
  std::future<Credentials> search_;       // Last, since its destructor waits for the thread.
};

// The chains of the two clouds. docs/storage.md lists their sources in order.
Credentials find_aws_credentials(bool was_refused, const std::atomic<bool>& stop);
Credentials find_google_credentials(bool was_refused, const std::atomic<bool>& stop);

// A setting of the AWS profile that the variables choose, or an empty string. Throws Error if they
// name a profile that does not exist.
std::string aws_profile_setting(const std::string& name);

// Names the Python whose botocore or google-auth is asked. By default `python3` on the PATH.
void set_credentials_python(std::string program);

}  // namespace headrace
