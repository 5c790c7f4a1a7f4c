#include "net/transport/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace headrace::net {
namespace {

constexpr std::string_view kIdentity = "headrace";
constexpr long kWriteBufferBytes = 256 << 10;
// Two records. OpenSSL moves all unread bytes to the front after each one, so more costs more.
constexpr long kReadBufferBytes = 34 << 10;

unsigned copy_key(SSL* ssl, unsigned char* psk, unsigned room) {
  const auto& bytes = static_cast<const ClusterKey*>(SSL_get_app_data(ssl))->bytes;
  if (room < bytes.size()) return 0;
  std::ranges::copy(bytes, psk);
  return bytes.size();
}

SSL_CTX* shared_context() {
  static SSL_CTX* const context = [] {
    SSL_CTX* made = SSL_CTX_new(TLS_method());
    if (made == nullptr || SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION) != 1 ||
        SSL_CTX_set_ciphersuites(made, "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256") !=
            1) {
      throw Error("OpenSSL does not offer TLS 1.3");
    }
    // No certificate is trusted and none is offered, so only the key can complete a handshake.
    SSL_CTX_set_verify(made, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    SSL_CTX_set_num_tickets(made, 0);
    SSL_CTX_set_mode(made, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_psk_client_callback(
        made, [](SSL* ssl, const char*, char* identity, unsigned identity_room, unsigned char* psk,
                 unsigned room) {
          std::snprintf(identity, identity_room, "%s", kIdentity.data());
          return copy_key(ssl, psk, room);
        });
    SSL_CTX_set_psk_server_callback(
        made, [](SSL* ssl, const char* identity, unsigned char* psk, unsigned room) {
          return identity != nullptr && identity == kIdentity ? copy_key(ssl, psk, room) : 0;
        });
    return made;
  }();
  return context;
}

}  // namespace

Tls::Tls(int socket, const ClusterKey& key, bool is_server, std::int64_t records_per_key)
    : key_(key), records_per_key_(records_per_key), ssl_(SSL_new(shared_context()), SSL_free) {
  if (!ssl_ || SSL_set_fd(ssl_.get(), socket) != 1) throw Error("cannot set up TLS");
  SSL_set_app_data(ssl_.get(), &key_);
  is_server ? SSL_set_accept_state(ssl_.get()) : SSL_set_connect_state(ssl_.get());
  // A server that verifies its peers needs a context, and a client's key is refused in one.
  if (is_server) {
    SSL_set_session_id_context(ssl_.get(), reinterpret_cast<const unsigned char*>(kIdentity.data()),
                               kIdentity.size());
  }
  SSL_set_read_ahead(ssl_.get(), 1);
  SSL_set_default_read_buffer_len(ssl_.get(), kReadBufferBytes);
}

Tls::~Tls() = default;

Tls::Wait Tls::explain(int result) {
  const int system_error = errno;
  const int kind = SSL_get_error(ssl_.get(), result);
  if (kind == SSL_ERROR_WANT_READ) return Wait::readable;
  if (kind == SSL_ERROR_WANT_WRITE) return Wait::writable;
  const unsigned long code = ERR_peek_error();
  ERR_clear_error();
  const int reason = ERR_GET_REASON(code);
  if (kind == SSL_ERROR_SYSCALL && system_error != 0)
    throw Error(std::generic_category().message(system_error));
  if (kind != SSL_ERROR_SSL || reason == SSL_R_UNEXPECTED_EOF_WHILE_READING)
    throw Error("the connection was closed");
  // OpenSSL releases differ in the alert that they send.
  if (reason == SSL_R_BINDER_DOES_NOT_VERIFY || reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER ||
      reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR) {
    throw WrongKeyError("it has another cluster key; give both sides the same --key-file");
  }
  const char* text = ERR_reason_error_string(code);
  throw Error(std::string("TLS failed: ") + (text != nullptr ? text : "unknown reason"));
}

Tls::Wait Tls::handshake() {
  errno = 0;
  if (const int result = SSL_do_handshake(ssl_.get()); result != 1) return explain(result);
  if (SSL_session_reused(ssl_.get()) != 1) throw WrongKeyError("it did not use the cluster key");
  // From here on, many records go out in one system call.
  BIO* socket = SSL_get_wbio(ssl_.get());
  BIO* buffer = BIO_new(BIO_f_buffer());
  if (buffer == nullptr || BIO_set_write_buffer_size(buffer, kWriteBufferBytes) != 1)
    throw Error("out of memory for TLS");
  BIO_up_ref(socket);
  SSL_set0_wbio(ssl_.get(), BIO_push(buffer, socket));
  return Wait::none;
}

Tls::Wait Tls::read(std::span<std::byte>& into) {
  std::size_t done = 0;
  errno = 0;
  if (SSL_read_ex(ssl_.get(), into.data(), into.size(), &done) != 1) return explain(0);
  into = into.subspan(done);
  return Wait::none;
}

// OpenSSL flushes a KeyUpdate message, and reads nothing until that has worked. If both sides did
// so with full sockets, they would wait for each other for ever. So the message goes into our
// buffer, which the caller has emptied, and the flush is reported to have worked whether it has or
// not.
void Tls::update_key() {
  BIO* buffer = SSL_get_wbio(ssl_.get());
  BIO_set_callback_ex(
      buffer,
      [](BIO*, int operation, const char*, std::size_t, int command, long, int result,
         std::size_t*) -> long {
        return operation == (BIO_CB_CTRL | BIO_CB_RETURN) && command == BIO_CTRL_FLUSH ? 1 : result;
      });
  const bool is_updated = SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1 &&
                          SSL_do_handshake(ssl_.get()) == 1;
  BIO_set_callback_ex(buffer, nullptr);
  ERR_clear_error();
  if (!is_updated) throw Error("TLS failed: cannot update the key");
  records_sent_ = 0;
}

Tls::Wait Tls::write(std::span<const std::byte>& from) {
  if (records_sent_ == records_per_key_) {
    if (const Wait wait = flush(); wait != Wait::none) return wait;
    update_key();
  }
  std::size_t done = 0;
  errno = 0;
  // One record at a time, so that they can be counted.
  const std::size_t size = std::min<std::size_t>(from.size(), SSL3_RT_MAX_PLAIN_LENGTH);
  if (SSL_write_ex(ssl_.get(), from.data(), size, &done) != 1) return explain(0);
  from = from.subspan(done);
  ++records_sent_;
  return Wait::none;
}

Tls::Wait Tls::flush() {
  BIO* buffer = SSL_get_wbio(ssl_.get());
  if (BIO_flush(buffer) == 1) return Wait::none;
  if (BIO_should_retry(buffer)) return Wait::writable;
  const int system_error = errno;
  ERR_clear_error();
  throw Error(std::generic_category().message(system_error));
}

std::uint64_t Tls::bytes_received() const { return BIO_number_read(SSL_get_rbio(ssl_.get())); }

}  // namespace headrace::net
