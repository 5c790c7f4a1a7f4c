#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/system/cancellation.h"

struct archive;

namespace headrace {

// Bytes with random access.
struct ByteSource {
  std::string name{};
  std::int64_t size = 0;
  std::int64_t block_bytes = 0;  // What is worth reading at once.
  std::function<void(std::int64_t offset, std::span<std::byte> destination)> read{};
  Cancellation cancellation{};  // For loops that can do much between two reads.
};

// libarchive, reading a ByteSource.
class ArchiveInput {
 public:
  // `choose_formats` tells libarchive what to expect.
  ArchiveInput(const ByteSource& source, const std::function<void(archive*)>& choose_formats);

  archive* get() const { return archive_.get(); }
  // Throws what the source threw, or else a FileError or MachineError in libarchive's words.
  [[noreturn]] void fail(const std::string& context) const;

 private:
  const ByteSource& source_;
  std::int64_t position_ = 0;
  std::string block_;
  std::exception_ptr failure_;  // It must not unwind through libarchive.
  std::shared_ptr<archive> archive_;
};

}  // namespace headrace
