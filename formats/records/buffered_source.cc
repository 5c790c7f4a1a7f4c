#include "formats/records/buffered_source.h"

#include <fmt/format.h>

#include "core/file.h"

namespace headrace {

std::string_view BufferedSource::view(std::int64_t offset, std::int64_t size) {
  if (offset < 0 || size < 0 || offset > end_ || size > end_ - offset)
    throw FileError(source_->name, fmt::format("is damaged or cut short at byte {}", offset));
  const std::int64_t held_end = start_ + std::ssize(block_);
  if (offset < start_ || offset + size > held_end) {
    // What it has of these bytes is kept, so that none is fetched twice.
    block_.erase(0, offset >= start_ ? offset - start_ : std::string::npos);
    const std::int64_t kept = std::ssize(block_);
    start_ = offset;
    block_.resize(std::min(std::max(size, kept + source_->block_bytes), end_ - offset));
    source_->read(offset + kept, std::as_writable_bytes(std::span(block_).subspan(kept)));
  }
  return std::string_view(block_).substr(offset - start_, size);
}

}  // namespace headrace
