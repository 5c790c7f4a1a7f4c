#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <span>

namespace headrace {

// Bytes that a C library can read and seek in as if they were a file.
struct MemoryFile {
  std::span<const std::uint8_t> bytes{};
  std::int64_t position = 0;

  static MemoryFile& of(void* handle) { return *static_cast<MemoryFile*>(handle); }

  std::int64_t read(void* destination, std::int64_t wanted) {
    const std::int64_t count = std::min(wanted, std::ssize(bytes) - position);
    if (count <= 0) return 0;
    std::copy_n(&bytes[position], count, static_cast<std::uint8_t*>(destination));
    position += count;
    return count;
  }

  std::int64_t seek(std::int64_t offset, int whence) {
    const std::int64_t base =
        whence == SEEK_SET ? 0 : (whence == SEEK_CUR ? position : std::ssize(bytes));
    if (offset < -base || offset > INT64_MAX - base) return -1;
    return position = base + offset;
  }
};

}  // namespace headrace
