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

// A file could not be read or written because of the file itself or its path. If the machine is at
// fault, MachineError is thrown instead. `what()` gives the path and the reason.
class FileError : public Error {
 public:
  FileError(const std::filesystem::path& path, const std::string& reason)
      : Error(path.string() + ": " + reason), reason_(reason) {}

  const char* reason() const { return reason_.what(); }

 private:
  Error reason_;  // Not a string, because copying an exception must not throw.
};

// The file is missing or forbidden here, although another machine may be able to read it.
class UnreadableFile : public FileError {
 public:
  using FileError::FileError;
};

// Throws MachineError, UnreadableFile or FileError, depending on the errno value `number`. `action`
// is a verb, as in "PATH: cannot open: Permission denied".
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

// Returns a descriptor that the caller must close. It does not wait for a writer if `path` is a
// pipe. Throws as `fail_on_file` does.
int open_for_reading(const std::filesystem::path& path);

// A regular file, open for reading. Pipes and devices are refused, since reading them can hang.
class InputFile {
 public:
  InputFile(const std::string& path, std::int64_t limit_bytes);
  // Takes over `descriptor`, which the caller has opened for `path`.
  InputFile(int descriptor, std::string path, std::int64_t limit_bytes);

  std::int64_t size_bytes() const { return size_bytes_; }
  // A text that changes when the file does. It holds the size and the time of modification.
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

// A file that appears whole or not at all. Until it is published it has a temporary name or none,
// and the destructor removes it.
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
