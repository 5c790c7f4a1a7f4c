#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>

struct archive;

namespace headrace {

// Bytes with random access.
struct ByteSource {
  std::string name{};
  std::int64_t size = 0;
  std::int64_t block_bytes = 0;  // What is worth reading at once.
  std::function<void(std::int64_t offset, std::span<std::byte> destination)> read{};
};

// libarchive, reading a ByteSource.
class ArchiveInput {
 public:
  // `choose_formats` tells libarchive what to expect.
  ArchiveInput(const ByteSource& source, const std::function<void(archive*)>& choose_formats);

  archive* get() const { return archive_.get(); }
  // Throws what the source threw, or else a FileError in libarchive's words.
  [[noreturn]] void fail(const std::string& context) const;

 private:
  const ByteSource& source_;
  std::int64_t position_ = 0;
  std::string block_;
  std::exception_ptr failure_;  // It must not unwind through libarchive.
  std::shared_ptr<archive> archive_;
};

// True if `head` starts like a file from gzip, bzip2, xz or zstd.
bool looks_compressed(std::string_view head);

// Gives `write` the unpacked bytes of such a file, piece by piece. Throws FileError.
void decompress(const ByteSource& source, const std::function<void(std::string_view)>& write);

}  // namespace headrace
