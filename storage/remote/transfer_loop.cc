#include "storage/remote/transfer_loop.h"

#include <curl/curl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <system_error>

namespace headrace {
namespace {

using namespace std::chrono_literals;

// Waking for every packet costs more than the packet, and takes a core from decoding. So between
// rounds the loop lets work gather, for a small share of a request's time.
constexpr auto kLongestGathering = 2ms;
constexpr int kGatheringsPerLatency = 10;
constexpr std::size_t kLeastTransfersToGather = 8;

constexpr auto kSaturatedAfter = 20ms;
constexpr long kCancelCheckMs = 100;

int checked(int result) {
  if (result < 0)
    throw MachineError("cannot start fetching: " + std::generic_category().message(errno));
  return result;
}

// If a socket cannot be watched, its transfer times out and is retried.
int watch_socket(CURL* /*handle*/, curl_socket_t socket, int wanted, void* user, void* /*own*/) {
  const int sockets = static_cast<const FileDescriptor*>(user)->number();
  epoll_event event{.events = 0, .data = {.fd = socket}};
  if ((wanted & CURL_POLL_IN) != 0) event.events |= EPOLLIN;
  if ((wanted & CURL_POLL_OUT) != 0) event.events |= EPOLLOUT;
  if (wanted == CURL_POLL_REMOVE) {
    epoll_ctl(sockets, EPOLL_CTL_DEL, socket, nullptr);
  } else if (epoll_ctl(sockets, EPOLL_CTL_ADD, socket, &event) != 0) {
    epoll_ctl(sockets, EPOLL_CTL_MOD, socket, &event);
  }
  return 0;
}

}  // namespace

TransferLoop::TransferLoop(const std::atomic<bool>* cancelled)
    : cancelled_(cancelled),
      sockets_(checked(epoll_create1(EPOLL_CLOEXEC))),
      doorbell_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))),
      multi_(curl_multi_init(), curl_multi_cleanup) {
  if (!multi_) throw MachineError("cannot start libcurl");
  epoll_event ring{.events = EPOLLIN, .data = {.fd = doorbell_.number()}};
  checked(epoll_ctl(sockets_.number(), EPOLL_CTL_ADD, doorbell_.number(), &ring));
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, watch_socket);
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, &sockets_);
  curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, long{kMostTransfers});
  // Under HTTP/2 all transfers would share the bandwidth of one connection.
  curl_multi_setopt(multi_.get(), CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
  try {
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  } catch (const std::system_error& error) {
    throw MachineError("cannot start a thread for fetching: " + error.code().message());
  }
}

TransferLoop::~TransferLoop() {
  thread_.request_stop();
  wake();
}

std::future<int> TransferLoop::start(void* handle) {
  const std::scoped_lock lock(mutex_);
  if (newcomers_.empty()) wake();
  ++transfer_count_;
  return newcomers_.emplace_back(Transfer{handle}).result.get_future();
}

bool TransferLoop::is_saturated() const {
  return working_since_.load() < Clock::now() - kSaturatedAfter;
}

void TransferLoop::wake() const { eventfd_write(doorbell_.number(), 1); }

void TransferLoop::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "headrace.http");
  // Like the threads that wait for it, it pushes no busy thread off its core.
  const sched_param none{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &none);
  std::array<epoll_event, kMostTransfers> events{};
  const auto wait = [&](int timeout_ms) {
    return std::max(0, epoll_wait(sockets_.number(), events.data(), kMostTransfers, timeout_ms));
  };
  while (!stop.stop_requested()) {
    int count = wait(0);
    if (count == 0) {
      working_since_ = Clock::time_point::max();
      let_work_gather();
      count = wait(timeout_ms());
      working_since_ = Clock::now();
    }
    for (const epoll_event& event : std::span(events).first(count))
      event.data.fd == doorbell_.number() ? admit_newcomers() : drive(event.data.fd);
    drive(CURL_SOCKET_TIMEOUT);
    collect_finished();
  }
}

void TransferLoop::let_work_gather() const {
  if (running_.size() < kLeastTransfersToGather) return;
  std::this_thread::sleep_for(
      std::min<Clock::duration>(kLongestGathering, last_latency_ / kGatheringsPerLatency));
}

int TransferLoop::timeout_ms() const {
  if (running_.empty()) return -1;
  long due_ms = -1;
  curl_multi_timeout(multi_.get(), &due_ms);
  return static_cast<int>(due_ms < 0 ? kCancelCheckMs : std::min(due_ms, kCancelCheckMs));
}

void TransferLoop::admit_newcomers() {
  // First, so that whoever comes after the list is taken rings again.
  eventfd_t rings = 0;
  eventfd_read(doorbell_.number(), &rings);
  std::vector<Transfer> newcomers;
  {
    const std::scoped_lock lock(mutex_);
    newcomers.swap(newcomers_);
  }
  for (Transfer& transfer : newcomers) {
    void* handle = transfer.handle;
    running_.emplace(handle, std::move(transfer));
    if (curl_multi_add_handle(multi_.get(), handle) != CURLM_OK) finish(handle, CURLE_FAILED_INIT);
  }
}

void TransferLoop::drive(int socket) {
  int running = 0;
  if (curl_multi_socket_action(multi_.get(), socket, 0, &running) != CURLM_OK)
    finish_all(CURLE_FAILED_INIT);
}

void TransferLoop::collect_finished() {
  int left = 0;
  while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left))
    finish(message->easy_handle, message->data.result);
  // With nobody waiting, the job that owns the flag may be gone.
  if (running_.empty()) return;
  if (cancelled_ != nullptr && *cancelled_) finish_all(CURLE_ABORTED_BY_CALLBACK);
}

void TransferLoop::finish(void* handle, int code) {
  curl_multi_remove_handle(multi_.get(), handle);
  Transfer transfer = std::move(running_.extract(handle).mapped());
  last_latency_ = Clock::now() - transfer.start;
  --transfer_count_;
  transfer.result.set_value(code);
}

void TransferLoop::finish_all(int code) {
  while (!running_.empty()) finish(running_.begin()->first, code);
}

}  // namespace headrace
