#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "core/buffer_pool.h"
#include "net/transport/event_loop.h"
#include "net/transport/link.h"
#include "net/transport/tls.h"
#include "net/wire/frame.h"

namespace headrace::net {

// An authenticated connection that carries messages. It lives on its loop's thread.
//
// It always reads, so a peer is never blocked by us; credits are what bounds memory. Every byte
// received is a sign of life, so bulk data cannot starve the heartbeat.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  struct Handlers {
    std::function<void(Message)> received;
    std::function<void(const Closure&)> closed;  // Once, and never from within a call to `send`.
  };

  // Tensors are received into `pool`.
  Channel(EventLoop& loop, std::unique_ptr<Socket> socket, const ClusterKey& key, bool is_server,
          BufferPool pool, std::chrono::milliseconds silence_limit);

  void start(Handlers handlers);
  // A message without tensors goes ahead of waiting ones that have some. `sent` runs once the
  // system has all of it. Throws Error if it is over a limit.
  void send(const Message& message, std::function<void()> sent = nullptr);
  // Call it a few times a second: it sends heartbeats, and closes a silent connection.
  void tick();
  void close(const Closure& closure);

  bool is_authenticated() const { return authenticated_; }
  const std::string& peer() const { return peer_; }

 private:
  struct Outgoing {
    Frame frame;
    std::function<void()> sent;
    std::size_t next_piece = 0;
  };

  // Does all that can be done without waiting.
  void pump();
  void pump_soon();
  void await(Tls::Wait wait);
  Tls::Wait read_some();
  Tls::Wait write_some();
  void finish_section();

  EventLoop& loop_;
  std::unique_ptr<Socket> socket_;
  std::unique_ptr<Tls> tls_;
  std::string peer_;
  BufferPool pool_;
  std::chrono::milliseconds silence_limit_;
  Handlers handlers_;
  bool authenticated_ = false;
  bool awaits_readable_ = false;
  bool awaits_writable_ = false;
  bool pump_is_posted_ = false;
  Time last_heard_;
  Time last_sent_;
  std::uint64_t bytes_heard_ = 0;

  enum class Section : std::uint8_t { header, message, payload } section_ = Section::header;
  FrameHeader header_;
  Tensor message_;
  Tensor payload_;
  std::span<std::byte> unread_ = std::as_writable_bytes(std::span(&header_, 1));

  std::deque<Outgoing> outgoing_;
  std::span<const std::byte> unwritten_;
};

}  // namespace headrace::net
