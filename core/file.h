#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/error.h"

namespace headrace {

// A file could not be read or written. `what()` gives the path and the reason.
class FileError : public Error {
 public:
  FileError(const std::filesystem::path& path, const std::string& reason)
      : Error(path.string() + ": " + reason), reason_(reason) {}

  const char* reason() const { return reason_.what(); }

 private:
  Error reason_;  // An exception, because it must copy without throwing.
};

class FileDescriptor {
 public:
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor();

  int number() const { return number_; }

 private:
  int number_;
};

// A regular file, open for reading. Pipes and devices are refused, since reading them can hang.
class InputFile {
 public:
  InputFile(std::string path, std::int64_t limit_bytes);

  std::int64_t size_bytes() const { return size_bytes_; }
  // Fills all of `destination`.
  void read(std::int64_t offset, std::span<std::byte> destination) const;

 private:
  std::string path_;
  FileDescriptor descriptor_;
  std::int64_t size_bytes_ = 0;
};

std::string read_file(const std::filesystem::path& path, std::int64_t limit_bytes);

void write_file(const std::filesystem::path& path, std::string_view contents);

// After a crash or power loss, `path` holds either its old contents or all of the new.
void write_file_atomically(const std::filesystem::path& path, std::string_view contents);

}  // namespace headrace
