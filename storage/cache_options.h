#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace headrace {

// Where Headrace keeps what it can make again, and how much of it. None of this changes the stream.
// What is left unset comes from the environment variable that its comment names.
struct CacheOptions {
  static constexpr std::int64_t kMostBytes = std::int64_t{1} << 60;

  // HEADRACE_CACHE_DIR. By default `headrace` in the user's cache folder. Processes may share it.
  std::filesystem::path folder{};
  // HEADRACE_CACHE_LIMIT_MIB. For all that the folder holds. By default unused entries go once the
  // cache has half of the room that its disk can give it, and it never takes more than nine tenths.
  std::optional<std::int64_t> limit_bytes{};
  // HEADRACE_CACHE_MIB. The part of that for bytes from servers. By default none.
  std::optional<std::int64_t> fetched_bytes{};
  // HEADRACE_INDEX_DISK_MIB. The part for crop indexes. By default none, except for a rank.
  std::optional<std::int64_t> crop_index_bytes{};
  // HEADRACE_INDEX_MEMORY_MIB. For crop indexes in memory. By default 1/32 of it.
  std::optional<std::int64_t> crop_index_memory_bytes{};

  // Whether this process is one of several ranks. A rank seldom meets a file twice, so by default
  // ranks share their crop indexes through the folder, if that is on a disk of this machine.
  bool is_for_a_rank = false;

  // Fills in all but a limit or a folder that nothing names. Throws Error for a variable that is no
  // number.
  CacheOptions with_defaults() const;
};

}  // namespace headrace
