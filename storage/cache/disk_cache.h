#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

// Where Headrace keeps what it can make again. Throws Error if the environment names no place.
std::filesystem::path cache_folder();

// A file name that stands for `key`.
std::string cache_name(std::string_view key);

// Bytes by key, in a folder of bounded size that threads and processes share. Once it is full, only
// entries that nobody has used since this object was made give way: under a global shuffle, any
// entry is as likely to be needed as the one that would replace it.
class DiskCache {
 public:
  DiskCache(std::filesystem::path folder, std::int64_t limit_bytes);

  // What comes back may be half written, so it needs a checksum of its own.
  std::optional<std::string> find(std::string_view key) const;
  // False if there is no room. Logs the first failure, and then stores no more.
  bool store(std::string_view key, std::string_view bytes);

 private:
  struct Entry {
    std::filesystem::file_time_type used;
    std::filesystem::path path;
  };

  std::filesystem::path path_of(std::string_view key) const;
  bool reserve(const std::filesystem::path& path, std::int64_t size);
  std::int64_t survey();

  std::filesystem::path folder_;
  std::int64_t limit_bytes_;
  std::filesystem::file_time_type opened_;
  std::mutex mutex_;
  std::optional<std::vector<Entry>> unused_;  // Oldest last. Unset until the cache is first full.
  bool has_failed_ = false;
};

}  // namespace headrace
