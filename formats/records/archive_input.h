#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/system/cancellation.h"

struct archive;

namespace headrace {

// Bytes with random access.
struct ByteSource {
  // `bytes` must outlive it.
  static ByteSource of(std::string_view bytes);

  std::string name{};
  std::int64_t size = 0;
  std::int64_t block_bytes = 0;  // How many bytes are worth reading at once.
  std::function<void(std::int64_t offset, std::span<std::byte> destination)> read{};
  Cancellation cancellation{};  // Checked by loops that can run long between two reads.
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
  // What the source threw. It is kept for `fail`, since it must not unwind through libarchive.
  std::exception_ptr failure_;
  std::shared_ptr<archive> archive_;
};

}  // namespace headrace
