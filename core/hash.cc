#include "core/hash.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <bit>
#include <new>

namespace headrace {

static_assert(std::endian::native == std::endian::little, "digests and files are little-endian");

std::uint64_t hash64(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

void Hasher::Free::operator()(XXH3_state_s* state) const { XXH3_freeState(state); }

Hasher::Hasher() : state_(XXH3_createState()) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

Hasher& Hasher::add_bytes(std::span<const std::byte> bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

Hasher& Hasher::add_number(std::int64_t number) {
  return add_bytes(std::as_bytes(std::span(&number, 1)));
}

Hasher& Hasher::add_text(std::string_view text) {
  return add_number(std::ssize(text)).add_bytes(std::as_bytes(std::span(text)));
}

std::string Hasher::hex() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace headrace
