#include <fmt/format.h>
#include <httplib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>
#include <utility>

#include "core/system/compute_pool.h"
#include "core/system/log.h"
#include "core/system/start_thread.h"
#include "tools/cli/cluster_commands.h"

namespace headrace::cli {
namespace {

std::string metrics_text(const ClusterNode& node) {
  const net::Status status = node.status();
  std::string text;
  const auto add = [&](const char* name, const char* type, const char* help, auto value) {
    text += fmt::format("# HELP headrace_{0} {1}\n# TYPE headrace_{0} {2}\nheadrace_{0} {3}\n",
                        name, help, type, value);
  };
  add("threads", "gauge", "Compute threads.", node.hello().threads);
  add("gpus", "gauge", "GPUs in use.", node.hello().gpus);
  add("graphs", "gauge", "Graphs that clients have registered.", status.graphs);
  add("steps", "gauge", "Steps that are waiting, running or being sent.", status.steps_running);
  add("jobs", "gauge", "Submitted jobs that are running.",
      std::ranges::count(status.jobs, "running", &net::JobStatus::state));
  add("buffer_bytes", "gauge", "Host buffers in use.", status.bytes_in_use);
  add("draining", "gauge", "1 while shutting down.", status.is_draining ? 1 : 0);
  add("samples_total", "counter", "Samples computed for clients.", status.samples_total);
  add("busy_seconds_total", "counter", "Time that compute threads have worked.",
      status.busy_seconds);
  add("refused_connections_total", "counter", "Connections that never authenticated.",
      status.refused_connections);
  return text;
}

// The library's own pool would start its threads where a failure to do so cannot be caught.
class MetricsQueue final : public httplib::TaskQueue {
 public:
  explicit MetricsQueue(ComputePool& threads) : threads_(&threads) {}

  // Since cpp-httplib 0.15 it says whether it has taken the task.
  using Taken = decltype(std::declval<httplib::TaskQueue&>().enqueue({}));
  Taken enqueue(std::function<void()> task) override {
    threads_->submit({.run = [task = std::move(task)](std::size_t) { task(); }, .done = [] {}});
    return static_cast<Taken>(true);
  }
  void shutdown() override { threads_->stop(); }

 private:
  ComputePool* threads_;
};

// Plain HTTP, so it says nothing of any user's data.
class MetricsServer {
 public:
  MetricsServer(const ClusterNode& node, net::Address address) {
    server_.new_task_queue = [this] { return new MetricsQueue(threads_); };
    server_.set_payload_max_length(0);
    server_.set_keep_alive_timeout(1);
    server_.set_read_timeout(2);
    server_.Get("/metrics", [&node](const httplib::Request&, httplib::Response& response) {
      response.set_content(metrics_text(node), "text/plain; version=0.0.4");
    });
    server_.Get("/healthz", [&node](const httplib::Request&, httplib::Response& response) {
      response.status = node.status().is_draining ? 503 : 200;
      response.set_content(response.status == 200 ? "ok\n" : "draining\n", "text/plain");
    });
    const int port = address.port == 0
                         ? server_.bind_to_any_port(address.host)
                         : (server_.bind_to_port(address.host, address.port) ? address.port : -1);
    if (port < 0) throw Error("cannot serve metrics on " + address.text());
    address.port = port;
    thread_ = net::start_thread("the metrics", [this] { server_.listen_after_bind(); });
    while (!server_.is_running()) std::this_thread::yield();  // Or `stop` could come too early.
    fmt::print("metrics on {}\n", address.text());
  }
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;
  ~MetricsServer() {
    server_.stop();
    thread_.join();
  }

 private:
  ComputePool threads_{8};
  httplib::Server server_;
  std::thread thread_;
};

// A pipe closes however the process at its other end dies, so no node outlives its starter.
void end_with_stdin() {
  std::array<char, 256> ignored{};
  while (read(STDIN_FILENO, ignored.data(), ignored.size()) > 0) {
  }
  kill(getpid(), SIGTERM);
}

}  // namespace

std::uint64_t raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return 0;
  const rlim_t inherited = std::exchange(limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  return inherited;
}

void serve(const ServeRequest& request, const Registry& registry) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);  // Before any thread starts.
  std::signal(SIGPIPE, SIG_IGN);                  // The reader of the log may go.

  if (request.ends_with_stdin) net::start_thread("standard input", end_with_stdin).detach();
  ClusterNode node(request.node, registry);
  fmt::print("listening on {}\n", node.address().text());
  std::optional<MetricsServer> metrics;
  if (request.metrics) metrics.emplace(node, *request.metrics);
  std::fflush(stdout);

  int signal = 0;
  sigwait(&signals, &signal);
  log_info("draining; a second signal stops at once");
  std::signal(SIGINT, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  node.drain();
}

}  // namespace headrace::cli
