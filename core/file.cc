#include "core/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

namespace headrace {
namespace {

void write_all(const FileDescriptor& file, const std::filesystem::path& path,
               std::string_view contents) {
  if (file.number() < 0) fail_on_file(path, "create");
  while (!contents.empty()) {
    const ssize_t written =
        TEMP_FAILURE_RETRY(write(file.number(), contents.data(), contents.size()));
    if (written < 0) fail_on_file(path, "write");
    contents.remove_prefix(written);
  }
}

std::string link_to(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

// Where the file system allows it, a draft has no name until it is whole, so a process that is
// killed leaves nothing behind. The lock tells `remove_stale_drafts` that the draft is in use. On
// failure it returns -1 and sets errno.
int open_draft(const std::filesystem::path& name, mode_t mode) {
  constexpr int kFlags = O_WRONLY | O_CLOEXEC;
  static const bool can_link = access("/proc/self/fd", X_OK) == 0;
  const std::filesystem::path folder = name.has_parent_path() ? name.parent_path() : ".";
  while (true) {
    const int nameless = can_link ? open(folder.c_str(), kFlags | O_TMPFILE, mode) : -1;
    const int file = nameless >= 0 ? nameless : open(name.c_str(), kFlags | O_CREAT | O_EXCL, mode);
    if (file < 0) return file;
    TEMP_FAILURE_RETRY(flock(file, LOCK_EX));
    if (nameless >= 0 || access(name.c_str(), F_OK) == 0 || errno != ENOENT) return file;
    close(file);  // `remove_stale_drafts` removed it before we had the lock.
  }
}

// Makes the draft durable, and gives it `name` if it has none yet.
void complete(const FileDescriptor& draft, const std::string& name,
              const std::filesystem::path& path) {
  if (fsync(draft.number()) != 0) fail_on_file(path, "write");
  if (access(name.c_str(), F_OK) == 0) return;
  if (linkat(AT_FDCWD, link_to(draft.number()).c_str(), AT_FDCWD, name.c_str(),
             AT_SYMLINK_FOLLOW) != 0)
    fail_on_file(path, "create");
}

}  // namespace

void fail_on_file(const std::filesystem::path& path, std::string_view action, int number) {
  const std::string reason =
      fmt::format("cannot {}: {}", action, std::generic_category().message(number));
  if (is_machine_errno(number)) throw MachineError(path.string() + ": " + reason);
  if (number == ENOENT || number == ENOTDIR || number == EACCES || number == EPERM)
    throw UnreadableFile(path, reason);
  throw FileError(path, reason);
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

int open_for_reading(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail_on_file(path, "open");
  return descriptor;
}

InputFile::InputFile(const std::string& path, std::int64_t limit_bytes)
    : InputFile(open_for_reading(path), path, limit_bytes) {}

InputFile::InputFile(int descriptor, std::string path, std::int64_t limit_bytes)
    : path_(std::move(path)), descriptor_(descriptor) {
  struct stat status {};
  if (fstat(descriptor_.number(), &status) != 0) fail_on_file(path_, "open");
  if (!S_ISREG(status.st_mode)) {
    throw FileError(path_,
                    S_ISDIR(status.st_mode) ? "is a folder, not a file" : "is not a regular file");
  }
  size_bytes_ = status.st_size;
  modified_ = status.st_mtim;
  if (size_bytes_ > limit_bytes) {
    throw FileError(path_, fmt::format("has {} bytes; the limit is {}", size_bytes_, limit_bytes));
  }
}

std::string InputFile::version() const {
  return fmt::format("{} {}.{:09}", size_bytes_, modified_.tv_sec, modified_.tv_nsec);
}

void InputFile::read(std::int64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pread(descriptor_.number(), destination.data(), destination.size(), offset));
    if (count < 0) fail_on_file(path_, "read");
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

// Ranks on several hosts may save one file, so a process id would not make the name unique.
DraftFile::DraftFile(std::filesystem::path path, std::filesystem::perms permissions)
    : path_(std::move(path)),
      draft_path_(fmt::format("{}.{:08x}{}", path_.string(), std::random_device()(), kSuffix)),
      descriptor_(open_draft(draft_path_, static_cast<mode_t>(permissions))) {
  if (descriptor_.number() < 0) fail_on_file(path_, "create");
}

DraftFile::~DraftFile() { unlink(draft_path_.c_str()); }

void DraftFile::append(std::string_view contents) { write_all(descriptor_, path_, contents); }

void DraftFile::overwrite_start(std::string_view contents) {
  if (lseek(descriptor_.number(), 0, SEEK_SET) != 0) fail_on_file(path_, "write");
  append(contents);
}

void DraftFile::publish() {
  complete(descriptor_, draft_path_, path_);
  if (rename(draft_path_.c_str(), path_.c_str()) != 0) fail_on_file(path_, "replace");
}

bool DraftFile::publish_unless_exists() {
  complete(descriptor_, draft_path_, path_);
  if (link(draft_path_.c_str(), path_.c_str()) == 0) return true;
  if (errno != EEXIST) fail_on_file(path_, "create");
  return false;
}

void write_file_atomically(const std::filesystem::path& path, std::string_view contents) {
  DraftFile draft(path);
  draft.append(contents);
  draft.publish();
}

}  // namespace headrace
