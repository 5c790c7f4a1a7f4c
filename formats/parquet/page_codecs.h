#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace headrace::parquet {

inline constexpr std::int32_t kUncompressed = 0;
inline constexpr std::int32_t kSnappy = 1;

// Throws SampleError, with its name, for a codec that is not supported.
void check_codec(std::int32_t codec);

// `packed` must fill `unpacked` exactly.
void unpack_page(std::int32_t codec, std::string_view packed, std::span<char> unpacked);

}  // namespace headrace::parquet
