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
constexpr auto kCancelCheckInterval = 50ms;
constexpr int kEventsPerRound = 64;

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

TransferLoop::TransferLoop(int most_connections)
    : most_connections_(most_connections),
      sockets_(checked(epoll_create1(EPOLL_CLOEXEC))),
      doorbell_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))),
      multi_(curl_multi_init(), curl_multi_cleanup) {
  if (!multi_) throw MachineError("cannot start libcurl");
  epoll_event ring{.events = EPOLLIN, .data = {.fd = doorbell_.number()}};
  checked(epoll_ctl(sockets_.number(), EPOLL_CTL_ADD, doorbell_.number(), &ring));
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, watch_socket);
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, &sockets_);
  // Idle connections count too: one to another host is closed to make way.
  curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, long{most_connections});
  curl_multi_setopt(multi_.get(), CURLMOPT_MAX_TOTAL_CONNECTIONS, long{most_connections});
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

void TransferLoop::start(std::unique_ptr<Transfer> transfer) {
  const std::scoped_lock lock(mutex_);
  if (newcomers_.empty()) wake();
  newcomers_.push_back(std::move(transfer));
  ++transfer_count_;
}

bool TransferLoop::has_room() const {
  return transfer_count_ < most_connections_ &&
         working_since_.load() >= Clock::now() - kSaturatedAfter;
}

void TransferLoop::wake() const { eventfd_write(doorbell_.number(), 1); }

void TransferLoop::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "headrace.http");
  // It pushes no busy thread off its core.
  const sched_param none{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &none);
  std::array<epoll_event, kEventsPerRound> events{};
  const auto wait = [&](int timeout_ms) {
    return std::max(0, epoll_wait(sockets_.number(), events.data(), kEventsPerRound, timeout_ms));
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
    collect_finished();
    end_cancelled();
    begin_due_tries();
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
  using std::chrono::milliseconds;
  if (running_.empty() && waiting_.empty()) return -1;
  milliseconds timeout = kCancelCheckInterval;
  long curl_ms = -1;
  curl_multi_timeout(multi_.get(), &curl_ms);
  if (curl_ms >= 0) timeout = std::min(timeout, milliseconds(curl_ms));
  if (!waiting_.empty() && std::ssize(running_) < most_connections_)
    timeout =
        std::min(timeout, std::chrono::ceil<milliseconds>(waiting_.begin()->first - Clock::now()));
  return static_cast<int>(std::max(timeout, 0ms).count());
}

void TransferLoop::admit_newcomers() {
  // First, so that whoever comes after the list is taken rings again.
  eventfd_t rings = 0;
  eventfd_read(doorbell_.number(), &rings);
  const std::scoped_lock lock(mutex_);
  for (std::unique_ptr<Transfer>& transfer : newcomers_)
    waiting_.emplace(Clock::now(), std::move(transfer));
  newcomers_.clear();
}

void TransferLoop::begin_due_tries() {
  const Clock::time_point now = Clock::now();
  while (std::ssize(running_) < most_connections_ && !waiting_.empty() &&
         waiting_.begin()->first <= now) {
    std::unique_ptr<Transfer> transfer = std::move(waiting_.extract(waiting_.begin()).mapped());
    void* handle = nullptr;
    try {
      if (const Clock::duration wait = transfer->get_ready(); wait > 0s) {
        waiting_.emplace(Clock::now() + wait, std::move(transfer));
        continue;
      }
      handle = transfer->begin_try();
    } catch (...) {
      end(std::move(transfer), std::current_exception());
      continue;
    }
    running_.emplace(handle, Try{std::move(transfer)});
    if (curl_multi_add_handle(multi_.get(), handle) != CURLM_OK) end_try(handle, CURLE_FAILED_INIT);
  }
}

void TransferLoop::drive(int socket) {
  int running = 0;
  if (curl_multi_socket_action(multi_.get(), socket, 0, &running) == CURLM_OK) return;
  while (!running_.empty()) end_try(running_.begin()->first, CURLE_FAILED_INIT);
}

void TransferLoop::collect_finished() {
  int left = 0;
  while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left))
    end_try(message->easy_handle, message->data.result);
}

std::unique_ptr<Transfer> TransferLoop::take_back(void* handle) {
  curl_multi_remove_handle(multi_.get(), handle);
  Try ended = std::move(running_.extract(handle).mapped());
  last_latency_ = Clock::now() - ended.start;
  return std::move(ended.transfer);
}

void TransferLoop::end_try(void* handle, int result) {
  std::unique_ptr<Transfer> transfer = take_back(handle);
  std::optional<Clock::duration> pause;
  std::exception_ptr failure;
  try {
    pause = transfer->end_try(result);
  } catch (...) {
    failure = std::current_exception();
  }
  if (!pause) return end(std::move(transfer), std::move(failure));
  waiting_.emplace(Clock::now() + *pause, std::move(transfer));
}

void TransferLoop::end_cancelled() {
  if (Clock::now() < next_cancel_check_) return;
  next_cancel_check_ = Clock::now() + kCancelCheckInterval;
  std::vector<std::unique_ptr<Transfer>> cancelled;
  for (auto next = running_.begin(); next != running_.end();) {
    const auto& [handle, running] = *next++;
    if (running.transfer->is_cancelled()) cancelled.push_back(take_back(handle));
  }
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto entry = next++;
    if (entry->second->is_cancelled())
      cancelled.push_back(std::move(waiting_.extract(entry).mapped()));
  }
  for (std::unique_ptr<Transfer>& transfer : cancelled) {
    std::exception_ptr failure = std::make_exception_ptr(Error(transfer->name() + ": cancelled"));
    end(std::move(transfer), std::move(failure));
  }
}

void TransferLoop::end(std::unique_ptr<Transfer> transfer, std::exception_ptr failure) {
  --transfer_count_;
  transfer->end(std::move(failure));
}

}  // namespace headrace
