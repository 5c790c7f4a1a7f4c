#pragma once

struct ossl_lib_ctx_st;

namespace headrace::net {

// Before release 3.1, OpenSSL's AES-GCM does not use VAES, and is several times slower for it. In
// this library context, `kFastGcmQuery` finds Intel's instead. It takes only what TLS 1.3 needs:
// nonces of 12 bytes, tags of 16, and one piece of associated data before each text.
//
// Null, which to OpenSSL is its default context, if the build or the processor has no use for it.
// The host program's own use of OpenSSL is not affected. Throws Error.
ossl_lib_ctx_st* fast_gcm_library();

inline constexpr const char* kFastGcmQuery = "?provider=headrace";

}  // namespace headrace::net
