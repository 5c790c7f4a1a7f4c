#include "core/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

namespace headrace {
namespace {

[[noreturn]] void fail(const std::filesystem::path& path, std::string_view action) {
  const std::string reason = std::generic_category().message(errno);
  throw FileError(path, fmt::format("cannot {}: {}", action, reason));
}

void write_all(const FileDescriptor& file, const std::filesystem::path& path,
               std::string_view contents) {
  if (file.number() < 0) fail(path, "create");
  while (!contents.empty()) {
    const ssize_t written =
        TEMP_FAILURE_RETRY(write(file.number(), contents.data(), contents.size()));
    if (written < 0) fail(path, "write");
    contents.remove_prefix(written);
  }
}

}  // namespace

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

InputFile::InputFile(std::string path, std::int64_t limit_bytes)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (descriptor_.number() < 0 || fstat(descriptor_.number(), &status) != 0) fail(path_, "open");
  if (!S_ISREG(status.st_mode)) {
    throw FileError(path_,
                    S_ISDIR(status.st_mode) ? "is a folder, not a file" : "is not a regular file");
  }
  size_bytes_ = status.st_size;
  if (size_bytes_ > limit_bytes) {
    throw FileError(path_, fmt::format("has {} bytes; the limit is {}", size_bytes_, limit_bytes));
  }
}

void InputFile::read(std::int64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pread(descriptor_.number(), destination.data(), destination.size(), offset));
    if (count < 0) fail(path_, "read");
    if (count == 0) throw FileError(path_, "became shorter while it was read");
    destination = destination.subspan(count);
    offset += count;
  }
}

std::string read_file(const std::filesystem::path& path, std::int64_t limit_bytes) {
  const InputFile file(path, limit_bytes);
  std::string contents(file.size_bytes(), '\0');
  file.read(0, std::as_writable_bytes(std::span(contents)));
  return contents;
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  write_all(file, path, contents);
}

void write_file_atomically(const std::filesystem::path& path, std::string_view contents) {
  // Ranks on several hosts may save one file, so a process id would not make the name unique.
  const std::string draft = fmt::format("{}.{:08x}.tmp", path.string(), std::random_device()());
  const FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  try {
    write_all(file, path, contents);
    if (fsync(file.number()) != 0) fail(path, "write");
    if (rename(draft.c_str(), path.c_str()) != 0) fail(path, "replace");
  } catch (const FileError&) {
    if (file.number() >= 0) unlink(draft.c_str());
    throw;
  }
}

}  // namespace headrace
