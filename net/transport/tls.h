#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/error.h"
#include "net/cluster_key.h"

struct ssl_st;

namespace headrace::net {

// The peer speaks TLS but does not have our key.
class WrongKeyError : public Error {
 public:
  using Error::Error;
};

// TLS 1.3 on a non-blocking socket, with the cluster key as a pre-shared key and a fresh key
// exchange. It works on the socket itself: Asio's TLS stream costs a further copy and a system call
// for every 16 KiB. All members throw Error when the connection ends.
class Tls {
 public:
  // What to wait for before trying again.
  enum class Wait : std::uint8_t { none, readable, writable };

  // RFC 8446, section 5.5, allows a key of AES-GCM 2^24.5 records. Each side changes its own
  // sooner.
  static constexpr std::int64_t kRecordsPerKey = 1 << 23;

  Tls(int socket, const ClusterKey& key, bool is_server,
      std::int64_t records_per_key = kRecordsPerKey);
  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;
  ~Tls();

  Wait handshake();
  // Both shorten the span by what they have done.
  Wait read(std::span<std::byte>& into);
  Wait write(std::span<const std::byte>& from);
  // Sends what `write` has gathered.
  Wait flush();
  // Of the socket, so that a large record counts as a sign of life before it is whole.
  std::uint64_t bytes_received() const;

 private:
  Wait explain(int result);
  void update_key();

  ClusterKey key_;
  std::int64_t records_per_key_;
  std::int64_t records_sent_ = 0;  // With the current key.
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
};

}  // namespace headrace::net
