#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/error.h"

namespace headrace {

// A file could not be read or written, by its own fault or its path's: the machine's is a
// MachineError. `what()` gives the path and the reason.
class FileError : public Error {
 public:
  FileError(const std::filesystem::path& path, const std::string& reason)
      : Error(path.string() + ": " + reason), reason_(reason) {}

  const char* reason() const { return reason_.what(); }

 private:
  Error reason_;  // An exception, because it must copy without throwing.
};

// The file is missing or forbidden, which it need not be on another machine.
class UnreadableFile : public FileError {
 public:
  using FileError::FileError;
};

// Throws MachineError, UnreadableFile or FileError, as `number` says. `action` follows "cannot".
[[noreturn]] void fail_on_file(const std::filesystem::path& path, std::string_view action,
                               int number = errno);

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

// A descriptor for reading, which opens at once even for a pipe. Throws as `fail_on_file` does.
int open_for_reading(const std::filesystem::path& path);

// A regular file, open for reading. Pipes and devices are refused, since reading them can hang.
class InputFile {
 public:
  InputFile(const std::string& path, std::int64_t limit_bytes);
  // Takes over `descriptor`, which the caller has opened for `path`.
  InputFile(int descriptor, std::string path, std::int64_t limit_bytes);

  std::int64_t size_bytes() const { return size_bytes_; }
  // Its size and time of modification.
  std::string version() const;
  // Fills all of `destination`.
  void read(std::int64_t offset, std::span<std::byte> destination) const;

 private:
  std::string path_;
  FileDescriptor descriptor_;
  std::int64_t size_bytes_ = 0;
  std::timespec modified_{};
};

std::string read_file(const std::filesystem::path& path, std::int64_t limit_bytes);

// A file that appears whole or not at all. Until it is published it has another name, and the
// destructor removes it.
class DraftFile {
 public:
  static constexpr const char* kSuffix = ".tmp";

  explicit DraftFile(std::filesystem::path path,
                     std::filesystem::perms permissions = std::filesystem::perms(0666));
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  void append(std::string_view contents);
  // Nothing may be appended after it.
  void overwrite_start(std::string_view contents);
  void publish();
  bool publish_unless_exists();

 private:
  std::filesystem::path path_;
  std::string draft_path_;
  FileDescriptor descriptor_;
};

void write_file(const std::filesystem::path& path, std::string_view contents);

// After a crash or power loss, `path` holds either its old contents or all of the new.
void write_file_atomically(const std::filesystem::path& path, std::string_view contents);

}  // namespace headrace
