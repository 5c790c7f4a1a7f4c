#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace headrace {

// The kinds of entry in the cache. Each has a subfolder. The tally file lists them in this order.
enum class Shelf : std::uint8_t { fetched_bytes, crop_indexes, shard_indexes, held_files };

inline constexpr std::array kShelfFolders = {"objects", "crops", "indexes", "unpacked"};

template <typename T>
using ByShelf = std::array<T, kShelfFolders.size()>;

constexpr std::size_t index_of(Shelf shelf) { return static_cast<std::size_t>(shelf); }

// The room that a file of that size takes.
constexpr std::int64_t on_disk(std::uintmax_t bytes) {
  constexpr std::int64_t kBlockBytes = 4096;
  return (static_cast<std::int64_t>(bytes) + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

// Of the hash that starts the name of every entry. See `cache_name`.
inline constexpr std::size_t kCacheNameLength = 32;

}  // namespace headrace
