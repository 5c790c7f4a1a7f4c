#include "operators/readers/archive_input.h"

#include <archive.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/file.h"
#include "core/limits.h"

namespace headrace {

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
  throw FileError(source_.name, reason == nullptr ? context : context + ": " + reason);
}

bool looks_compressed(std::string_view head) {
  return head.starts_with("\x1f\x8b") || head.starts_with("BZh") ||
         head.starts_with(
             "\xfd"
             "7zXZ") ||
         head.starts_with("\x28\xb5\x2f\xfd");
}

void decompress(const ByteSource& source, const std::function<void(std::string_view)>& write) {
  const ArchiveInput input(source, [](archive* reader) {
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_format_raw(reader);
    archive_read_support_format_empty(reader);
  });
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(input.get(), &entry);
  if (status == ARCHIVE_EOF) return;
  if (status != ARCHIVE_OK) input.fail("cannot be unpacked");
  std::string piece(1 << 20, '\0');
  for (std::int64_t total = 0;;) {
    const la_ssize_t count = archive_read_data(input.get(), piece.data(), piece.size());
    if (count < 0) input.fail(fmt::format("cannot be unpacked past byte {}", total));
    if (count == 0) return;
    if (total += count; total > limits::kUnpackedShardBytes) {
      throw FileError(source.name, fmt::format("unpacks to more than the limit of {} bytes",
                                               limits::kUnpackedShardBytes));
    }
    write(std::string_view(piece).substr(0, count));
  }
}

}  // namespace headrace
