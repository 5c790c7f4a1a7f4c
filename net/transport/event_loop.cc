#include "net/transport/event_loop.h"

#include <fmt/format.h>
#include <pthread.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <thread>

#include "core/error.h"
#include "core/system/start_thread.h"

namespace headrace::net {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::chrono::milliseconds kAcceptRetry(100);
// More would only leave the processor's cache while it waits. Bytes in flight do not count.
constexpr int kMostUnsentBytes = 256 << 10;

Address address_of(const tcp::endpoint& endpoint) {
  return {endpoint.address().to_string(), endpoint.port()};
}

// Within a machine there is no path to pace, and the timers of a pacing default such as BBR only
// cost processor time. It must come before the connection does. Any process may choose Reno.
void forgo_pacing_on_loopback(int descriptor, const tcp::endpoint& endpoint) {
  constexpr std::string_view kReno = "reno";
  if (endpoint.address().is_loopback())
    setsockopt(descriptor, IPPROTO_TCP, TCP_CONGESTION, kReno.data(), kReno.size());
}

class AsioSocket final : public Socket {
 public:
  explicit AsioSocket(tcp::socket socket) : socket_(std::move(socket)) {
    error_code shows_on_first_use;
    peer_ = address_of(socket_.remote_endpoint(shows_on_first_use)).text();
    std::ignore = socket_.non_blocking(true, shows_on_first_use);
    std::ignore = socket_.set_option(tcp::no_delay(true), shows_on_first_use);
    setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kMostUnsentBytes,
               sizeof(kMostUnsentBytes));
    fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
  }

  int descriptor() override { return socket_.native_handle(); }
  std::string peer() const override { return peer_; }
  void when_readable(std::function<void()> handler) override {
    wait(tcp::socket::wait_read, std::move(handler));
  }
  void when_writable(std::function<void()> handler) override {
    wait(tcp::socket::wait_write, std::move(handler));
  }

 private:
  void wait(tcp::socket::wait_type kind, std::function<void()> handler) {
    socket_.async_wait(
        kind, [alive = std::weak_ptr(alive_), handler = std::move(handler)](const error_code&) {
          if (!alive.expired()) handler();
        });
  }

  tcp::socket socket_;
  std::string peer_;
  std::shared_ptr<int> alive_ = std::make_shared<int>();
};

}  // namespace

struct EventLoop::State {
  void after(std::chrono::milliseconds delay, std::function<void()> action) {
    const auto timer = std::make_shared<asio::steady_timer>(context, delay);
    timer->async_wait([timer, action = std::move(action)](const error_code&) { action(); });
  }

  void accept() {
    acceptor.async_accept([this](const error_code& error, tcp::socket socket) {
      if (!acceptor.is_open()) return;
      // Out of descriptors, most likely. Trying again at once would spin.
      if (error) return after(kAcceptRetry, [this] { accept(); });
      accepted(std::make_unique<AsioSocket>(std::move(socket)));
      accept();
    });
  }

  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> guard = asio::make_work_guard(context);
  tcp::acceptor acceptor{context};
  std::function<void(std::unique_ptr<Socket>)> accepted;
  WakingClock clock{
      [] { return std::chrono::duration_cast<Time>(Clock::now().time_since_epoch()); }};
  std::thread thread;
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {
  state_->thread = start_thread("the network", [state = state_.get()] {
    pthread_setname_np(pthread_self(), "headrace.net");
    // OpenSSL writes without MSG_NOSIGNAL, and the host program's handlers are not ours to change.
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    state->context.run();
  });
}

EventLoop::~EventLoop() { stop(); }

void EventLoop::post(std::function<void()> action) {
  if (!state_->context.stopped()) asio::post(state_->context, std::move(action));
}

void EventLoop::stop() {
  state_->context.stop();
  if (state_->thread.joinable()) state_->thread.join();
}

WakingClock& EventLoop::clock() { return state_->clock; }

void EventLoop::every(std::chrono::milliseconds interval, std::function<void()> action) {
  state_->after(interval, [this, interval, action = std::move(action)] {
    clock().now();
    action();
    every(interval, action);
  });
}

void EventLoop::dial(const Address& address, std::chrono::milliseconds deadline,
                     std::function<void(std::unique_ptr<Socket>, const std::string&)> done) {
  const auto socket = std::make_shared<tcp::socket>(state_->context);
  state_->after(deadline, [waiting = std::weak_ptr(socket)] {
    error_code ignored;
    if (const auto late = waiting.lock()) std::ignore = late->close(ignored);
  });
  error_code shows_on_connect;
  const tcp::endpoint endpoint(asio::ip::make_address(address.host, shows_on_connect),
                               address.port);
  std::ignore = socket->open(endpoint.protocol(), shows_on_connect);
  forgo_pacing_on_loopback(socket->native_handle(), endpoint);
  socket->async_connect(endpoint, [socket, done = std::move(done)](const error_code& error) {
    if (!socket->is_open() && (!error || error == asio::error::operation_aborted))
      return done(nullptr, "it did not answer in time");
    if (error) return done(nullptr, error.message());
    done(std::make_unique<AsioSocket>(std::move(*socket)), "");
  });
}

Address EventLoop::listen(const Address& address,
                          std::function<void(std::unique_ptr<Socket>)> accepted) {
  try {
    state_->acceptor = tcp::acceptor(
        state_->context, {asio::ip::make_address(resolve(address).at(0).host), address.port});
  } catch (const boost::system::system_error& error) {
    throw Error(fmt::format("cannot listen on {}: {}", address.text(), error.code().message()));
  }
  forgo_pacing_on_loopback(state_->acceptor.native_handle(), state_->acceptor.local_endpoint());
  state_->accepted = std::move(accepted);
  state_->accept();
  return address_of(state_->acceptor.local_endpoint());
}

void EventLoop::stop_listening() {
  error_code ignored;
  std::ignore = state_->acceptor.close(ignored);
}

}  // namespace headrace::net
