#include "tests/support/web_server.h"

#include <fmt/format.h>
#include <httplib.h>

#include <cstdlib>

#include "core/file.h"

namespace headrace::test {

WebServer::WebServer(const std::filesystem::path& folder)
    : server_(std::make_unique<httplib::Server>()), port_(server_->bind_to_any_port("127.0.0.1")) {
  setenv("no_proxy", "127.0.0.1", 1);    // NOLINT(concurrency-mt-unsafe): before the threads start.
  server_->set_keep_alive_max_count(1);  // Each connection takes one of its few threads.
  server_->Get("/(.*)", [this, folder](const httplib::Request& request, httplib::Response& answer) {
    ++request_count_;
    const std::filesystem::path path = folder / request.path.substr(1);
    if (!std::filesystem::exists(path)) {
      answer.status = 404;
      return;
    }
    answer.set_header("ETag", InputFile(path, INT64_MAX).version());
    answer.set_content(read_file(path, INT64_MAX), "application/octet-stream");
  });
  thread_ = std::jthread([this] { server_->listen_after_bind(); });
  while (!server_->is_running()) std::this_thread::yield();
}

WebServer::~WebServer() { server_->stop(); }

std::string WebServer::url(const std::string& name) const {
  return fmt::format("http://127.0.0.1:{}/{}", port_, name);
}

}  // namespace headrace::test
