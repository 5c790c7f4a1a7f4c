#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "storage/file_access.h"
#include "storage/remote/response_body.h"
#include "storage/remote/service.h"
#include "storage/remote/trust.h"

namespace headrace {

// A server has answered 401 or 403.
class AccessRefused : public MachineError {
 public:
  using MachineError::MachineError;
};

struct HttpRequest {
  std::string location{};  // As the user knows it.
  std::string url{};
  Service* service = nullptr;  // Null for a plain web server.
  std::int64_t offset = 0;
  std::optional<std::int64_t> length{};  // Positive. Fewer bytes come if the object ends first.
  std::int64_t limit_bytes = 0;          // Without a length, a larger object is refused.
  std::string unless_version{};
  PlaceBytes place{};            // If set, the bytes go there, and the response has no body.
  bool wants_size_only = false;  // Then a server that neither cuts ranges nor tells sizes will do.
  bool is_listing = false;
  std::optional<std::string_view> upload{};  // If set, the request stores these bytes.
  // If set, the URL's contents never change, and the response has this as its version.
  std::string fixed_version{};
};

struct HttpResponse {
  std::string body{};
  std::int64_t object_bytes = 0;
  std::string version{};      // Empty if the server gives none.
  bool is_unchanged = false;  // It still has `unless_version`, and the rest is unset.
  std::string link{};         // That header of a listing.
};

class Connections;
class Routes;

// Fetches over the connections that the whole process shares. Thread-safe.
class HttpClient {
 public:
  // `cancelled` may be null. `routes` must outlive it.
  HttpClient(FileAccess access, const std::atomic<bool>* cancelled, Routes& routes);

  // Retries, from the last byte received. Throws UnreadableFile for an object that is missing, and
  // FileError for one that is too large. A server that stays away or refuses this machine is a
  // MachineError, since skipping the sample would make the stream depend on the network or on when
  // credentials expire. Any other failure is a plain Error.
  HttpResponse get(HttpRequest request) {
    return start(std::move(request), [] {}).get();
  }
  // The same without waiting. Unless it throws, `ready` is called once the future has its value.
  // The client must stay until then.
  std::future<HttpResponse> start(HttpRequest request, ReadReady ready);

 private:
  class Fetch;

  FileAccess access_;
  const std::atomic<bool>* cancelled_;
  Routes* routes_;
  std::chrono::seconds patience_;
  Trust trust_;
  std::atomic<bool> has_had_answer_ = false;
  std::mutex mutex_;
  std::shared_ptr<Connections> connections_;  // Null until the first request.
};

}  // namespace headrace
