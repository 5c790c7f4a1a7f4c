#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <thread>

namespace httplib {
class Server;
}

namespace headrace::test {

// Serves the files of a folder on loopback.
class WebServer {
 public:
  explicit WebServer(const std::filesystem::path& folder);
  WebServer(const WebServer&) = delete;
  WebServer& operator=(const WebServer&) = delete;
  ~WebServer();

  std::string url(const std::string& name) const;
  int request_count() const { return request_count_; }

 private:
  std::atomic<int> request_count_ = 0;
  std::unique_ptr<httplib::Server> server_;
  int port_;
  std::jthread thread_;
};

}  // namespace headrace::test
