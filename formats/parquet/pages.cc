#include "formats/parquet/pages.h"

#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "formats/parquet/page_codecs.h"
#include "formats/records/buffered_source.h"

namespace headrace::parquet {
namespace {

void check_checksum(const StoredPage& page) {
  const auto* body = reinterpret_cast<const Bytef*>(page.body.data());
  if (page.header.checksum && *page.header.checksum != crc32_z(0, body, page.body.size()))
    refuse_damage("a page does not match its checksum");
}

// The memory is not cleared, so a size that is a lie costs only addresses.
std::shared_ptr<const void> unpack(UnpackedPart& part, std::int64_t size, Allowance& allowance) {
  if (size < 0) refuse_damage("a page is smaller than its levels");
  allowance.take(size);
  const std::shared_ptr<char> memory(static_cast<char*>(std::malloc(size + 1)), std::free);
  if (!memory) throw std::bad_alloc();
  unpack_page(part.codec, part.stored, {memory.get(), static_cast<std::size_t>(size)});
  part.bytes = {memory.get(), static_cast<std::size_t>(size)};
  return memory;
}

void add_levels(std::string_view bytes, int most, std::int64_t count,
                std::vector<std::uint8_t>& levels, Allowance& allowance) {
  if (most == 0) return;
  allowance.take(count);
  levels.resize(levels.size() + count);
  decode_levels(bytes, most, std::span(levels).last(count));
}

// In a page of version 1, levels follow their length, and are there only if they can be above 0.
std::string_view take_levels(std::string_view& rest, int most, std::int32_t encoding) {
  if (most == 0) return {};
  if (encoding != kRunLengths) refuse_encoding(encoding);
  return take_sized(rest);
}

}  // namespace

void LeafRows::find_rows(const Column& leaf, Allowance& allowance) {
  if (!std::in_range<std::uint32_t>(entry_count)) refuse_damage("a block has too many values");
  const std::int64_t rows = repetitions.empty() ? entry_count : std::ranges::count(repetitions, 0);
  allowance.take(rows + 1, sizeof(Start));
  starts.reserve(rows + 1);
  Start next;
  for (; std::cmp_less(next.entry, entry_count); ++next.entry) {
    if (repetition(next.entry) == 0) starts.push_back(next);
    if (definition(next.entry) == leaf.definition) ++next.value;
  }
  starts.push_back(next);
}

UnpackedPart PageDecoder::add(const StoredPage& page, LeafRows& rows, Allowance& allowance) {
  using enum PageHeader::Kind;
  const PageHeader& header = page.header;
  if (header.kind == index) return {};
  check_checksum(page);
  std::string_view rest = page.body;
  std::string_view repetitions = take_bytes(rest, header.repetition_bytes);
  std::string_view definitions = take_bytes(rest, header.definition_bytes);
  const std::int64_t level_bytes = std::ssize(page.body) - std::ssize(rest);
  UnpackedPart part{page.offset + header.header_bytes + level_bytes,
                    header.is_compressed ? codec_ : kUncompressed, rest, rest};
  const std::shared_ptr<const void> owner =
      part.codec == kUncompressed ? page.owner
                                  : unpack(part, header.unpacked_bytes - level_bytes, allowance);
  rest = part.bytes;
  std::int64_t count = header.value_count;
  if (header.kind == dictionary) {
    dictionary_ = std::make_shared<Values>(leaf_->type);
    dictionary_->owners = {owner};
    dictionary_->decode(kPlain, rest, count, nullptr, allowance);
    return part;
  }
  if (header.kind == data) {
    repetitions = take_levels(rest, leaf_->repetition, header.repetition_encoding);
    definitions = take_levels(rest, leaf_->definition, header.definition_encoding);
  }
  add_levels(repetitions, leaf_->repetition, count, rows.repetitions, allowance);
  add_levels(definitions, leaf_->definition, count, rows.definitions, allowance);
  rows.entry_count += count;
  if (leaf_->definition > 0)
    count = std::ranges::count(std::span(rows.definitions).last(count), leaf_->definition);
  rows.values.decode(header.encoding, rest, count, dictionary_.get(), allowance);
  if (rows.values.width == 0)
    rows.values.owners.insert(rows.values.owners.end(), {owner, dictionary_});
  return part;
}

void scan_pages(const ByteSource& file, const Chunk& chunk,
                const std::function<void(const StoredPage&)>& visit) {
  // A header can hold a page's least and greatest values.
  constexpr std::int64_t kUsualHeaderBytes = 1 << 10;
  constexpr std::int64_t kLargestHeaderBytes = 64 << 20;
  const std::int64_t end = chunk.pages.offset + chunk.pages.size;
  BufferedSource source(file, end);
  for (std::int64_t offset = chunk.pages.offset, values = 0; values < chunk.value_count;) {
    file.cancellation.check();
    std::optional<PageHeader> header;
    for (std::int64_t size = kUsualHeaderBytes; !header; size *= 16) {
      header = PageHeader::parse(source.view(offset, std::min(size, end - offset)));
      if (!header && size >= std::min(end - offset, kLargestHeaderBytes))
        refuse_damage("a column ends too soon");
    }
    visit({*header, offset, source.view(offset + header->header_bytes, header->stored_bytes)});
    offset += header->header_bytes + header->stored_bytes;
    if (header->has_rows()) values += header->value_count;
  }
}

}  // namespace headrace::parquet
