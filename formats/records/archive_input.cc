#include "formats/records/archive_input.h"

#include <archive.h>

#include <algorithm>
#include <cerrno>

#include "core/file.h"

namespace headrace {

ByteSource ByteSource::of(std::string_view bytes) {
  const auto read = [bytes](std::int64_t offset, std::span<std::byte> into) {
    bytes.copy(reinterpret_cast<char*>(into.data()), into.size(), offset);
  };
  return {.size = std::ssize(bytes), .read = read};
}

ArchiveInput::ArchiveInput(const ByteSource& source,
                           const std::function<void(archive*)>& choose_formats)
    : source_(source), archive_(archive_read_new(), archive_read_free) {
  if (!archive_) throw std::bad_alloc();
  const auto read = [](archive*, void* user, const void** block) -> la_ssize_t {
    auto& self = *static_cast<ArchiveInput*>(user);
    try {
      self.block_.resize(std::min(self.source_.block_bytes, self.source_.size - self.position_));
      self.source_.read(self.position_, std::as_writable_bytes(std::span(self.block_)));
    } catch (...) {
      self.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
    self.position_ += std::ssize(self.block_);
    *block = self.block_.data();
    return std::ssize(self.block_);
  };
  const auto skip = [](archive*, void* user, la_int64_t bytes) -> la_int64_t {
    auto& self = *static_cast<ArchiveInput*>(user);
    bytes = std::min(bytes, self.source_.size - self.position_);
    self.position_ += bytes;
    return bytes;
  };
  choose_formats(get());
  if (archive_read_open2(get(), this, nullptr, read, skip, nullptr) != ARCHIVE_OK)
    fail("cannot be opened");
}

void ArchiveInput::fail(const std::string& context) const {
  if (failure_) std::rethrow_exception(failure_);
  const char* reason = archive_error_string(get());
  const std::string words = reason == nullptr ? context : context + ": " + reason;
  if (archive_errno(get()) == ENOMEM) throw MachineError(source_.name + ": " + words);
  throw FileError(source_.name, words);
}

}  // namespace headrace
