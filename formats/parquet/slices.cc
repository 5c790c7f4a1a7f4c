#include "formats/parquet/slices.h"

#include <algorithm>

#include "formats/parquet/page_codecs.h"

#include "core/limits.h"

namespace headrace::parquet {
namespace {

constexpr std::int64_t kLeastSliceBytes = 2 << 10;
// The usual compressors never copy across a border of 64 KiB, but the format does not promise that.
constexpr std::int64_t kFarthestReach = 1 << 20;

struct SnappyStep {
  std::int64_t size = 0;
  std::int64_t distance = 0;  // Back to what it copies. 0 for a literal, whose bytes follow.
};

SnappyStep take_step(std::string_view& rest) {
  const auto take_number = [&](int bytes) {
    std::int64_t number = 0;
    take_bytes(rest, bytes).copy(reinterpret_cast<char*>(&number), bytes);
    return number;
  };
  const std::int64_t tag = take_number(1);
  const std::int64_t upper = tag >> 2;
  if (tag % 4 == 0) return {(upper < 60 ? upper : take_number(upper - 59)) + 1};
  const SnappyStep copy = tag % 4 == 1 ? SnappyStep{upper % 8 + 4, upper / 8 << 8 | take_number(1)}
                                       : SnappyStep{upper + 1, take_number(tag % 4 == 2 ? 2 : 4)};
  if (copy.distance == 0) refuse_damage("a page is not valid SNAPPY");
  return copy;
}

// Finds the slices in one page, which the library has shown to be sound.
class SliceFinder {
 public:
  explicit SliceFinder(const UnpackedPart& part) : part_(part) {
    if (part.codec != kSnappy || part.bytes.empty()) return;
    std::string_view rest = part.stored;
    while ((take_bytes(rest, 1)[0] & 0x80) != 0) continue;  // The page's size.
    for (std::int64_t output = 0; output < std::ssize(part.bytes);) {
      const SnappyStep step = take_step(rest);
      steps_.push_back({static_cast<std::int32_t>(output),
                        static_cast<std::int32_t>(part.stored.size() - rest.size()),
                        static_cast<std::int32_t>(step.distance)});
      if (step.distance == 0) take_bytes(rest, step.size);
      output += step.size;
    }
  }

  std::optional<Slice> find(std::string_view value) const {
    const std::less_equal<> is_not_after;
    if (!is_not_after(part_.bytes.data(), value.data()) ||
        !is_not_after(value.data() + value.size(), part_.bytes.data() + part_.bytes.size()))
      return std::nullopt;
    const std::int64_t begin = value.data() - part_.bytes.data();
    const std::int64_t size = std::ssize(value);
    if (size == 0) return Slice();
    if (steps_.empty()) return Slice{{part_.offset + begin, size}, size, 0, size};
    const auto last = std::ranges::lower_bound(steps_, begin + size, {}, &Step::output) - 1;
    auto first = last;
    std::int64_t start = begin;
    for (;; --first) {
      if (first->distance > 0)
        start = std::min<std::int64_t>(start, first->output - first->distance);
      if (begin - start > kFarthestReach) return std::nullopt;
      if (first->output <= start) break;
    }
    const std::int64_t from = first->input + start - first->output;
    const std::int64_t to = last->input + (last->distance == 0 ? begin + size - last->output : 0);
    const std::int64_t literal_end = first == last ? begin + size : (first + 1)->output;
    return Slice{{part_.offset + from, to - from}, literal_end - start, begin - start, size};
  }

 private:
  struct Step {
    std::int32_t output;
    std::int32_t input;  // Just after its tag.
    std::int32_t distance;
  };

  UnpackedPart part_;
  std::vector<Step> steps_;
};

}  // namespace

void Slice::write(RowWriter& out) const {
  out.add(stored.offset).add(stored.size).add(first_literal).add(skipped).add(size);
}

Slice Slice::read(RowReader& in) {
  const auto next = [&] { return in.count(limits::kSamples); };
  return {{next(), next()}, next(), next(), next()};
}

void Slice::unpack(std::string_view bytes, std::span<char> value) const {
  if (skipped > kFarthestReach) refuse_damage("a slice reaches too far");
  std::string before(skipped, '\0');
  const auto at = [&](std::int64_t place) -> char& {
    return place < skipped ? before[place] : value[place - skipped];
  };
  const std::int64_t end = skipped + size;
  std::int64_t next = 0;
  for (SnappyStep step{first_literal};; step = take_step(bytes)) {
    const std::int64_t step_end = std::min(end, next + step.size);
    if (step.distance > next) refuse_damage("a page is not valid SNAPPY");
    while (next < step_end && step.distance == 0) {
      const std::int64_t count = (next < skipped ? std::min(step_end, skipped) : step_end) - next;
      next += static_cast<std::int64_t>(take_bytes(bytes, count).copy(&at(next), count));
    }
    for (; next < step_end; ++next) at(next) = at(next - step.distance);
    if (next == end) return;
  }
}

bool suits_slices(const Column& leaf, const Chunk& chunk) {
  return leaf.type.physical == Physical::bytes && leaf.type.logical == Logical::none &&
         leaf.repetition == 0 && (chunk.codec == kUncompressed || chunk.codec == kSnappy) &&
         chunk.unpacked_bytes / kLeastSliceBytes >= chunk.value_count;
}

void find_slices(const ByteSource& file, const Column& leaf, const Chunk& chunk,
                 const std::function<void(const std::optional<Slice>&)>& take) {
  PageDecoder decoder(leaf, chunk.codec);
  std::optional<SliceFinder> in_dictionary;
  scan_pages(file, chunk, [&](StoredPage page) {
    const bool is_dictionary = page.header.kind == PageHeader::Kind::dictionary;
    if (is_dictionary && chunk.codec == kUncompressed) {
      const auto body = std::make_shared<const std::string>(page.body);
      page.body = *body;
      page.owner = body;
    }
    if (page.header.has_rows() && page.header.value_count > chunk.value_count)
      refuse_damage("a page has more rows than its column");
    LeafRows rows(leaf);
    Allowance allowance(std::min(limits::kParquetBlockBytes, 64 * (file.size + (1 << 20))));
    const SliceFinder in_page(decoder.add(page, rows, allowance));
    if (is_dictionary) in_dictionary = in_page;
    for (std::int64_t entry = 0, value = 0; entry < rows.entry_count; ++entry) {
      std::optional<Slice> slice;
      if (rows.definition(entry) == leaf.definition) {
        const std::string_view bytes = rows.values.bytes(value++);
        slice = in_page.find(bytes);
        if (!slice && in_dictionary) slice = in_dictionary->find(bytes);
      }
      take(slice);
    }
  });
}

}  // namespace headrace::parquet
