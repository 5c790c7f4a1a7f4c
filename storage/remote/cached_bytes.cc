#include "storage/remote/cached_bytes.h"

#include "core/binary/capnp_message.h"
#include "storage/remote/cached_bytes.capnp.h"

namespace headrace {
namespace {

constexpr Envelope kBytesEnvelope{"\x89HRBYTES", "cache entry", 1};

}  // namespace

std::string CachedBytes::serialize() const {
  return write_message<stored::CachedBytes>(kBytesEnvelope, [&](stored::CachedBytes::Builder out) {
    out.setVersion(as_data(version));
    out.setBytes(as_data(bytes));
  });
}

std::optional<CachedBytes> CachedBytes::parse(std::string_view file) {
  return read_cached_message<stored::CachedBytes>(
      kBytesEnvelope, file, [](stored::CachedBytes::Reader in) {
        return CachedBytes{to_string(in.getVersion()), to_string(in.getBytes())};
      });
}

}  // namespace headrace
