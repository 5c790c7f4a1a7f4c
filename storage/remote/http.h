#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <future>
#include <list>
#include <mutex>
#include <optional>
#include <string>

#include "core/file_access.h"
#include "storage/remote/response_body.h"
#include "storage/remote/transfer_loop.h"

namespace headrace {

struct AwsCredentials {
  std::string region{};
  std::string key_id{};  // If empty, requests are not signed.
  std::string secret{};
  std::string session_token{};
};

struct HttpRequest {
  std::string location{};  // As the user knows it.
  std::string url{};
  const AwsCredentials* aws = nullptr;  // Set for S3.
  std::int64_t offset = 0;
  std::optional<std::int64_t> length{};  // Positive. Fewer bytes come if the object ends first.
  std::int64_t limit_bytes = 0;          // Without a length, a larger object is refused.
  std::string unless_version{};
  AllocateBytes allocate{};      // If set, the bytes go there, and the response has no body.
  bool wants_size_only = false;  // Then a server that neither cuts ranges nor tells sizes will do.
};

struct HttpResponse {
  std::string body{};
  std::int64_t object_bytes = 0;
  std::string version{};      // Empty if the server gives none.
  bool is_unchanged = false;  // It still has `unless_version`, and the rest is unset.
};

// Fetches over kept-alive connections. Any number of threads may wait in it at once.
class HttpClient {
 public:
  // `cancelled` may be null.
  HttpClient(FileAccess access, const std::atomic<bool>* cancelled);

  // Retries, from the last byte received. Throws UnreadableFile for an object that is missing, and
  // FileError for one that is too large. A server that stays away or refuses this machine is a
  // MachineError, since skipping the sample would make the stream depend on the network or on when
  // credentials expire. Any other failure is a plain Error.
  HttpResponse get(HttpRequest request);

 private:
  std::future<int> start(void* handle);
  void pause(std::chrono::milliseconds duration, const HttpRequest& request) const;

  FileAccess access_;
  const std::atomic<bool>* cancelled_;
  std::chrono::seconds patience_;
  std::string certificates_;
  std::atomic<bool> has_had_answer_ = false;
  std::mutex mutex_;
  std::list<TransferLoop> loops_;
};

}  // namespace headrace
