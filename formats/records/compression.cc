#include "formats/records/compression.h"

#include <archive.h>
#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <vector>

#include "core/file.h"
#include "core/limits.h"

namespace headrace {
namespace {

using Write = std::function<void(std::string_view)>;

constexpr std::size_t kPieceBytes = 1 << 20;

bool is_deflated(std::string_view head) {
  return head.starts_with("\x1f\x8b") || looks_like_zlib(head);
}

// Unpacks gzip and zlib. libarchive is not used for these, since it does not check gzip's CRC and
// cannot read zlib's form. Several streams may follow one another, as `cat` and parallel
// compressors leave them, with or without zeros in between.
void inflate_streams(const ByteSource& source, const Write& write) {
  constexpr int kEitherHeader = 32;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kEitherHeader) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ends_it(&stream, inflateEnd);
  std::vector<Bytef> block;
  std::string piece(kPieceBytes, '\0');
  std::int64_t position = 0;
  for (bool is_between = false; !is_between || stream.avail_in > 0 || position < source.size;) {
    if (stream.avail_in == 0 && position < source.size) {
      block.resize(std::min(source.block_bytes, source.size - position));
      source.read(position, std::as_writable_bytes(std::span(block)));
      position += std::ssize(block);
      stream.next_in = block.data();
      stream.avail_in = block.size();
    }
    if (is_between && *stream.next_in == 0) {
      ++stream.next_in;
      --stream.avail_in;
      continue;
    }
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_BUF_ERROR) throw FileError(source.name, "cannot be unpacked: it is cut short");
    if (status != Z_OK && status != Z_STREAM_END) {
      throw FileError(source.name,
                      fmt::format("cannot be unpacked: it is damaged before byte {}: {}",
                                  position - stream.avail_in,
                                  stream.msg != nullptr ? stream.msg : zError(status)));
    }
    write(std::string_view(piece).substr(0, piece.size() - stream.avail_out));
    is_between = status == Z_STREAM_END;
    if (is_between) inflateReset(&stream);
  }
}

void unpack_with_libarchive(const ByteSource& source, const Write& write) {
  const ArchiveInput input(source, [](archive* handle) {
    archive_read_support_filter_bzip2(handle);
    archive_read_support_filter_xz(handle);
    archive_read_support_filter_zstd(handle);
    archive_read_support_format_raw(handle);
    archive_read_support_format_empty(handle);
  });
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(input.get(), &entry);
  if (status == ARCHIVE_EOF) return;
  if (status != ARCHIVE_OK) input.fail("cannot be unpacked");
  std::string piece(kPieceBytes, '\0');
  for (std::int64_t total = 0;;) {
    const la_ssize_t count = archive_read_data(input.get(), piece.data(), piece.size());
    if (count < 0) input.fail(fmt::format("cannot be unpacked past byte {}", total));
    if (count == 0) return;
    total += count;
    write(std::string_view(piece).substr(0, count));
  }
}

}  // namespace

// A zlib header is two bytes that name the method deflate, ask for no preset dictionary, and as one
// number are a multiple of 31.
bool looks_like_zlib(std::string_view head) {
  if (head.size() < 2) return false;
  const unsigned header =
      static_cast<std::uint8_t>(head[0]) << 8 | static_cast<std::uint8_t>(head[1]);
  return (header & 0x8f20) == 0x0800 && header % 31 == 0;
}

bool looks_compressed(std::string_view head) {
  constexpr std::string_view kXz = "\xfd\x37zXZ";
  return is_deflated(head) || head.starts_with("BZh") || head.starts_with(kXz) ||
         head.starts_with("\x28\xb5\x2f\xfd");
}

void decompress(const ByteSource& source, std::string_view head, const Write& write) {
  std::int64_t total = 0;
  const auto write_within_limit = [&](std::string_view piece) {
    source.cancellation.check();
    if (total += std::ssize(piece); total > limits::kUnpackedShardBytes) {
      throw FileError(source.name, fmt::format("unpacks to more than the limit of {} bytes",
                                               limits::kUnpackedShardBytes));
    }
    write(piece);
  };
  if (is_deflated(head)) return inflate_streams(source, write_within_limit);
  unpack_with_libarchive(source, write_within_limit);
}

}  // namespace headrace
