#include "formats/records/recordio.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "core/system/text.h"

// A record is one or more parts. Each has a magic word, a word with 3 bits of kind and 29 of
// length, and its bytes, padded to a word. A record is cut wherever its bytes hold the magic word,
// which is left out. Those bytes start with a count of labels, one label, and 16 bytes of ids. If
// the count is not 0, that many labels follow and the one does not count.
namespace headrace {
namespace {

constexpr std::string_view kRecordIoMagic = "\x0a\x23\xd7\xce";

std::string_view take_bytes(std::string_view& rest, std::size_t count) {
  if (count > rest.size()) throw SampleError("the record is cut short");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

template <typename T>
T take_word(std::string_view& rest) {
  T word{};
  std::memcpy(
      &word, take_bytes(rest, sizeof(word)).data(),
      sizeof(word));  // NOLINT(bugprone-suspicious-stringview-data-usage): it has that size.
  return word;
}

}  // namespace

std::vector<std::int64_t> parse_recordio_index(std::string_view text, const std::string& name) {
  std::vector<std::int64_t> offsets;
  for_each_line(text, name, [&](std::string_view line, std::int64_t /*number*/) {
    const std::size_t gap = line.find_last_of("\t ,;");
    const auto offset = parse_number<std::int64_t>(line.substr(gap + 1));
    if (gap == std::string_view::npos || !offset || *offset < 0)
      throw Error("a line must be a key and an offset");
    offsets.push_back(*offset);
  });
  std::ranges::sort(offsets);
  if (std::ranges::adjacent_find(offsets) != offsets.end())
    throw Error(name + ": two keys have the same offset");
  return offsets;
}

RecordIoRecord RecordIoRecord::parse(std::string_view bytes) {
  enum : std::uint8_t { whole, first, middle, last };
  RecordIoRecord record;
  for (bool is_start = true;; is_start = false) {
    if (take_bytes(bytes, 4) != kRecordIoMagic)
      throw SampleError("no record starts here; the index may be another file's");
    const auto word = take_word<std::uint32_t>(bytes);
    const std::uint32_t kind = word >> 29;
    const std::uint32_t length = word << 3 >> 3;
    if (kind > last || is_start != (kind <= first)) throw SampleError("its parts are out of order");
    record.data.append(is_start ? "" : kRecordIoMagic).append(take_bytes(bytes, length));
    if (kind == whole || kind == last) break;
    take_bytes(bytes, -length % 4);
  }
  std::string_view rest = record.data;
  const auto count = take_word<std::uint32_t>(rest);
  const auto label = take_word<float>(rest);
  take_bytes(rest, 16);
  if (count == 0) record.labels = {label};
  while (record.labels.size() < count) record.labels.push_back(take_word<float>(rest));
  record.data.erase(0, record.data.size() - rest.size());
  return record;
}

}  // namespace headrace
