#include "net/transport/fast_gcm.h"

#ifdef HEADRACE_IPSEC_MB

#include <intel-ipsec-mb.h>
#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/params.h>
#include <openssl/provider.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "core/error.h"

namespace headrace::net {
namespace {

constexpr std::size_t kKeyBytes = 16;
constexpr std::size_t kNonceBytes = 12;
constexpr std::size_t kTagBytes = 16;

// Only its table of GCM functions is used, so threads can share it. Null without VAES.
IMB_MGR* kernels() {
  static IMB_MGR* const manager = []() -> IMB_MGR* {
    std::unique_ptr<IMB_MGR, decltype(&free_mb_mgr)> made(alloc_mb_mgr(0), free_mb_mgr);
    if (!made) return nullptr;
    IMB_ARCH arch = IMB_ARCH_NONE;
    init_mb_mgr_auto(made.get(), &arch);
    const bool is_fast = arch == IMB_ARCH_AVX512 && (made->features & IMB_FEATURE_VAES) != 0;
    return is_fast && imb_get_errno(made.get()) == 0 ? made.release() : nullptr;
  }();
  return manager;
}

// One direction of a connection. A call out of order fails, so a nonce serves one record only.
struct Cipher {
  enum class Phase : std::uint8_t { needs_nonce, needs_header, open };

  alignas(64) gcm_key_data key{};
  gcm_context_data record{};
  std::array<std::uint8_t, kNonceBytes> nonce{};
  std::optional<std::array<std::uint8_t, kTagBytes>> tag;  // Computed, or else expected.
  Phase phase = Phase::needs_nonce;
  bool has_key = false;
  bool encrypts = false;
};

Cipher& cipher_at(void* context) { return *static_cast<Cipher*>(context); }

// What follows is the interface of provider-cipher(7), where 1 is success.

void* create(void* /*provider*/) { return new (std::nothrow) Cipher; }

void destroy(void* context) {
  if (context != nullptr) OPENSSL_cleanse(context, sizeof(Cipher));
  delete static_cast<Cipher*>(context);
}

int get_constants(OSSL_PARAM* params) {
  const auto give = [&](const char* name, std::size_t value) {
    OSSL_PARAM* param = OSSL_PARAM_locate(params, name);
    return param == nullptr || OSSL_PARAM_set_size_t(param, value) == 1;
  };
  return give(OSSL_CIPHER_PARAM_MODE, EVP_CIPH_GCM_MODE) && give(OSSL_CIPHER_PARAM_AEAD, 1) &&
         give(OSSL_CIPHER_PARAM_BLOCK_SIZE, 1) && give(OSSL_CIPHER_PARAM_KEYLEN, kKeyBytes) &&
         give(OSSL_CIPHER_PARAM_IVLEN, kNonceBytes) &&
         give(OSSL_CIPHER_PARAM_AEAD_TAGLEN, kTagBytes);
}

int get_params(void* context, OSSL_PARAM* params) {
  OSSL_PARAM* tag = OSSL_PARAM_locate(params, OSSL_CIPHER_PARAM_AEAD_TAG);
  if (tag == nullptr) return get_constants(params);
  const Cipher& cipher = cipher_at(context);
  return cipher.encrypts && cipher.tag &&
         OSSL_PARAM_set_octet_string(tag, cipher.tag->data(), kTagBytes) == 1;
}

int set_params(void* context, const OSSL_PARAM* params) {
  if (const OSSL_PARAM* length = OSSL_PARAM_locate_const(params, OSSL_CIPHER_PARAM_IVLEN)) {
    std::size_t bytes = 0;
    if (OSSL_PARAM_get_size_t(length, &bytes) != 1 || bytes != kNonceBytes) return 0;
  }
  if (const OSSL_PARAM* tag = OSSL_PARAM_locate_const(params, OSSL_CIPHER_PARAM_AEAD_TAG)) {
    Cipher& cipher = cipher_at(context);
    if (cipher.encrypts || tag->data == nullptr || tag->data_size != kTagBytes) return 0;
    std::copy_n(static_cast<const std::uint8_t*>(tag->data), kTagBytes,
                cipher.tag.emplace().begin());
  }
  return 1;
}

template <bool kEncrypts>
int begin(void* context, const std::uint8_t* key, std::size_t key_bytes, const std::uint8_t* nonce,
          std::size_t nonce_bytes, const OSSL_PARAM* params) {
  Cipher& cipher = cipher_at(context);
  cipher.encrypts = kEncrypts;
  cipher.phase = Cipher::Phase::needs_nonce;
  cipher.tag.reset();
  if (key != nullptr) {
    if (key_bytes != kKeyBytes) return 0;
    IMB_AES128_GCM_PRE(kernels(), key, &cipher.key);
    cipher.has_key = true;
  }
  if (nonce != nullptr) {
    if (nonce_bytes != kNonceBytes || !cipher.has_key) return 0;
    std::copy_n(nonce, kNonceBytes, cipher.nonce.begin());
    cipher.phase = Cipher::Phase::needs_header;
  }
  return set_params(context, params);
}

// Without `out`, `in` is the associated data.
int update(void* context, std::uint8_t* out, std::size_t* written, std::size_t room,
           const std::uint8_t* in, std::size_t bytes) {
  Cipher& cipher = cipher_at(context);
  if (out == nullptr) {
    if (cipher.phase != Cipher::Phase::needs_header) return 0;
    IMB_AES128_GCM_INIT(kernels(), &cipher.key, &cipher.record, cipher.nonce.data(), in, bytes);
    cipher.phase = Cipher::Phase::open;
  } else if (cipher.phase != Cipher::Phase::open || room < bytes) {
    return 0;
  } else if (cipher.encrypts) {
    IMB_AES128_GCM_ENC_UPDATE(kernels(), &cipher.key, &cipher.record, out, in, bytes);
  } else {
    IMB_AES128_GCM_DEC_UPDATE(kernels(), &cipher.key, &cipher.record, out, in, bytes);
  }
  *written = bytes;
  return 1;
}

int finish(void* context, std::uint8_t* /*out*/, std::size_t* written, std::size_t /*room*/) {
  Cipher& cipher = cipher_at(context);
  *written = 0;
  if (std::exchange(cipher.phase, Cipher::Phase::needs_nonce) != Cipher::Phase::open) return 0;
  std::array<std::uint8_t, kTagBytes> tag{};
  if (cipher.encrypts) {
    IMB_AES128_GCM_ENC_FINALIZE(kernels(), &cipher.key, &cipher.record, tag.data(), kTagBytes);
    cipher.tag = tag;
    return 1;
  }
  IMB_AES128_GCM_DEC_FINALIZE(kernels(), &cipher.key, &cipher.record, tag.data(), kTagBytes);
  return cipher.tag && CRYPTO_memcmp(tag.data(), cipher.tag->data(), kTagBytes) == 0;
}

// `Signature` is OpenSSL's own type for the entry, so the compiler checks what the cast hides.
template <typename Signature>
OSSL_DISPATCH entry(int id, Signature* function) {
  return {id, reinterpret_cast<void (*)()>(function)};
}

const OSSL_ALGORITHM* list_algorithms(void* /*provider*/, int operation, int* no_cache) {
  static const std::array functions = {
      entry<OSSL_FUNC_cipher_newctx_fn>(OSSL_FUNC_CIPHER_NEWCTX, create),
      entry<OSSL_FUNC_cipher_freectx_fn>(OSSL_FUNC_CIPHER_FREECTX, destroy),
      entry<OSSL_FUNC_cipher_get_params_fn>(OSSL_FUNC_CIPHER_GET_PARAMS, get_constants),
      entry<OSSL_FUNC_cipher_get_ctx_params_fn>(OSSL_FUNC_CIPHER_GET_CTX_PARAMS, get_params),
      entry<OSSL_FUNC_cipher_set_ctx_params_fn>(OSSL_FUNC_CIPHER_SET_CTX_PARAMS, set_params),
      entry<OSSL_FUNC_cipher_encrypt_init_fn>(OSSL_FUNC_CIPHER_ENCRYPT_INIT, begin<true>),
      entry<OSSL_FUNC_cipher_decrypt_init_fn>(OSSL_FUNC_CIPHER_DECRYPT_INIT, begin<false>),
      entry<OSSL_FUNC_cipher_update_fn>(OSSL_FUNC_CIPHER_UPDATE, update),
      entry<OSSL_FUNC_cipher_final_fn>(OSSL_FUNC_CIPHER_FINAL, finish),
      OSSL_DISPATCH{}};
  static const std::array algorithms = {
      OSSL_ALGORITHM{"AES-128-GCM:id-aes128-GCM", "provider=headrace", functions.data(), nullptr},
      OSSL_ALGORITHM{}};
  *no_cache = 0;
  return operation == OSSL_OP_CIPHER ? algorithms.data() : nullptr;
}

int start_provider(const OSSL_CORE_HANDLE* /*core*/, const OSSL_DISPATCH* /*offered*/,
                   const OSSL_DISPATCH** offering, void** /*provider*/) {
  static const std::array functions = {entry<OSSL_FUNC_provider_query_operation_fn>(
                                           OSSL_FUNC_PROVIDER_QUERY_OPERATION, list_algorithms),
                                       OSSL_DISPATCH{}};
  *offering = functions.data();
  return 1;
}

}  // namespace

OSSL_LIB_CTX* fast_gcm_library() {
  static OSSL_LIB_CTX* const library = []() -> OSSL_LIB_CTX* {
    if (kernels() == nullptr) return nullptr;
    OSSL_LIB_CTX* made = OSSL_LIB_CTX_new();
    if (made == nullptr || OSSL_PROVIDER_load(made, "default") == nullptr ||
        OSSL_PROVIDER_add_builtin(made, "headrace", start_provider) != 1 ||
        OSSL_PROVIDER_load(made, "headrace") == nullptr) {
      throw Error("cannot set up TLS");
    }
    return made;
  }();
  return library;
}

}  // namespace headrace::net

#else

ossl_lib_ctx_st* headrace::net::fast_gcm_library() { return nullptr; }

#endif
