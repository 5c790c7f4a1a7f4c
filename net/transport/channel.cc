#include "net/transport/channel.h"

#include <fmt/format.h>

#include <algorithm>

namespace headrace::net {
namespace {

constexpr std::chrono::milliseconds kHeartbeatInterval(500);
constexpr std::chrono::milliseconds kHandshakeLimit(3000);
// TLS records per turn, so that one busy connection cannot hold up the loop's others.
constexpr int kRecordsPerTurn = 256;

}  // namespace

Channel::Channel(EventLoop& loop, std::unique_ptr<Socket> socket, const ClusterKey& key,
                 bool is_server, BufferPool pool, std::chrono::milliseconds silence_limit)
    : loop_(loop),
      socket_(std::move(socket)),
      tls_(std::make_unique<Tls>(socket_->descriptor(), key, is_server)),
      peer_(socket_->peer()),
      pool_(std::move(pool)),
      silence_limit_(silence_limit),
      last_heard_(loop.clock().now()),
      last_sent_(last_heard_) {}

void Channel::start(Handlers handlers) {
  handlers_ = std::move(handlers);
  pump_soon();
}

void Channel::send(const Message& message, std::function<void()> sent) {
  if (!tls_) return;
  Outgoing outgoing{encode(message), std::move(sent)};
  const auto is_waiting_bulk = [](const Outgoing& queued) {
    return queued.next_piece == 0 && queued.frame.size() > 1;
  };
  const auto place = outgoing.frame.size() > 1 ? outgoing_.end()
                                               : std::ranges::find_if(outgoing_, is_waiting_bulk);
  outgoing_.insert(place, std::move(outgoing));
  last_sent_ = loop_.clock().now();
  pump_soon();
}

void Channel::tick() {
  const auto self = shared_from_this();
  const auto limit = authenticated_ ? silence_limit_ : kHandshakeLimit;
  // If this process was the one that stood still, the peer's words are waiting.
  if (loop_.clock().now() - last_heard_ > limit) pump();
  if (loop_.clock().now() - last_heard_ > limit) {
    return close(
        {Closure::Kind::silent, fmt::format("it was silent for {} s", limit.count() / 1000)});
  }
  if (authenticated_ && outgoing_.empty() && loop_.clock().now() - last_sent_ > kHeartbeatInterval)
    send({});
}

void Channel::close(const Closure& closure) {
  if (!tls_) return;
  const auto self = shared_from_this();
  tls_.reset();
  socket_.reset();
  outgoing_.clear();
  if (const auto closed = std::exchange(handlers_.closed, nullptr)) closed(closure);
}

void Channel::pump_soon() {
  if (std::exchange(pump_is_posted_, true)) return;
  loop_.post([weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->pump_is_posted_ = false;
      self->pump();
    }
  });
}

void Channel::await(Tls::Wait wait) {
  if (!tls_ || wait == Tls::Wait::none) return;
  bool& waiting = wait == Tls::Wait::readable ? awaits_readable_ : awaits_writable_;
  if (std::exchange(waiting, true)) return;
  const auto resume = [this, &waiting] {
    waiting = false;
    pump();
  };
  wait == Tls::Wait::readable ? socket_->when_readable(resume) : socket_->when_writable(resume);
}

void Channel::pump() {
  if (!tls_) return;
  const auto self = shared_from_this();
  try {
    if (!authenticated_) {
      if (const Tls::Wait wait = tls_->handshake(); wait != Tls::Wait::none) return await(wait);
      authenticated_ = true;
    }
    await(read_some());
    if (!tls_) return;
    if (const std::uint64_t bytes = tls_->bytes_received();
        std::exchange(bytes_heard_, bytes) != bytes)
      last_heard_ = loop_.clock().now();
    await(write_some());
  } catch (const WrongKeyError& error) {
    close({Closure::Kind::wrong_key, error.what()});
  } catch (const std::exception& error) {
    close({Closure::Kind::ended, error.what()});
  }
}

Tls::Wait Channel::read_some() {
  for (int record = 0; record < kRecordsPerTurn && tls_; ++record) {
    if (const Tls::Wait wait = tls_->read(unread_); wait != Tls::Wait::none) return wait;
    try {
      while (unread_.empty()) finish_section();
    } catch (const std::exception& error) {
      // The peer is alive, so this must not look like its death.
      close({Closure::Kind::failed,
             fmt::format("its message could not be taken in: {}", error.what())});
    }
  }
  pump_soon();
  return Tls::Wait::none;
}

void Channel::finish_section() {
  if (section_ == Section::header) {
    header_.check();
    message_ = pool_.take(DType::uint8, {header_.message_bytes});
    unread_ = message_.mutable_bytes();
    section_ = Section::message;
  } else if (section_ == Section::message) {
    payload_ = pool_.take(DType::uint8, {static_cast<std::int64_t>(header_.payload_bytes)});
    unread_ = payload_.mutable_bytes();
    section_ = Section::payload;
  } else {
    Message message = decode(std::exchange(message_, {}).bytes(), std::exchange(payload_, {}));
    unread_ = std::as_writable_bytes(std::span(&header_, 1));
    section_ = Section::header;
    if (!std::holds_alternative<Ping>(message.body)) handlers_.received(std::move(message));
  }
}

Tls::Wait Channel::write_some() {
  for (int record = 0; record < kRecordsPerTurn; ++record) {
    if (!tls_ || outgoing_.empty()) return Tls::Wait::none;
    Outgoing& front = outgoing_.front();
    if (unwritten_.empty() && front.next_piece < front.frame.size())
      unwritten_ = front.frame[front.next_piece++].bytes();
    const bool is_written = unwritten_.empty();
    if (const Tls::Wait wait = is_written ? tls_->flush() : tls_->write(unwritten_);
        wait != Tls::Wait::none)
      return wait;
    if (!is_written) continue;
    const std::function<void()> sent = std::move(front.sent);
    outgoing_.pop_front();
    if (sent) sent();
  }
  pump_soon();
  return Tls::Wait::none;
}

}  // namespace headrace::net
