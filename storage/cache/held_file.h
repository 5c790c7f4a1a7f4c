#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <string>

#include "formats/records/archive_input.h"

namespace headrace {

// Compressed data has no random access, so an unpacked copy in the cache folder stands in for it.
// The copy is never trusted: every read is checked, and a copy that is damaged, cut short or
// deleted is made again. Thread-safe.
class UnpackedShard {
 public:
  // `folder` is this shard's own, and copies of its other versions are removed from there. Without
  // a `version`, no earlier copy is used. Throws FileError if `packed` is damaged.
  UnpackedShard(ByteSource packed, std::string head, const std::filesystem::path& folder,
                const std::string& version);

  std::int64_t size_bytes() const { return size_bytes_; }
  // Throws MachineError if no sound copy can be had.
  void read(std::int64_t offset, std::span<std::byte> destination) const;

 private:
  void unpack() const;
  std::optional<std::int64_t> find_size() const;
  // False if the copy is not sound there.
  bool try_reading(std::int64_t offset, std::span<std::byte> destination) const;

  ByteSource packed_;
  std::string head_;  // The first bytes of `packed_`.
  std::filesystem::path path_;
  std::uint64_t salt_;
  std::int64_t size_bytes_ = 0;
  mutable std::mutex repair_mutex_;
};

}  // namespace headrace
