#include "formats/jpeg/markers.h"

#include <array>
#include <cstring>
#include <string_view>

namespace headrace::jpeg {
namespace {

constexpr std::uint8_t kEndOfImage = 0xd9;
// The markers that may come between scans: Huffman tables, arithmetic conditions, a scan's header,
// quantizers and the restart interval.
constexpr std::string_view kBetweenScans = "\xc4\xcc\xda\xdb\xdd";

constexpr std::size_t kStrideBytes = 128;

// Whether any 0xff among the next kStrideBytes is followed by anything but 0. It reads one byte
// past them.
bool may_hold_marker(const std::uint8_t* bytes) {
  using Vector = std::int8_t __attribute__((vector_size(16)));
  Vector found{};
  for (std::size_t offset = 0; offset < kStrideBytes; offset += sizeof(Vector)) {
    Vector first;
    Vector second;
    std::memcpy(&first, bytes + offset, sizeof(Vector));
    std::memcpy(&second, bytes + offset + 1, sizeof(Vector));
    found |= (first == -1) & second;
  }
  std::array<std::uint64_t, 2> halves{};
  std::memcpy(halves.data(), &found, sizeof(found));
  return (halves[0] | halves[1]) != 0;
}

// Returns the place of the next marker's second byte, or the size of `data` if there is none. It
// passes over restart markers, and over the extra 0xff bytes that may come before a marker.
std::size_t find_marker(std::span<const std::uint8_t> data, std::size_t place) {
  while (place + 1 < data.size()) {
    while (place + kStrideBytes < data.size() && !may_hold_marker(&data[place]))
      place += kStrideBytes;
    for (const std::size_t end = place + kStrideBytes; place < end && place + 1 < data.size();
         ++place) {
      const std::uint8_t code = data[place + 1];
      if (data[place] == 0xff && code != 0 && code != 0xff && (code & 0xf8) != 0xd0)
        return place + 1;
    }
  }
  return data.size();
}

}  // namespace

bool ends_cleanly(std::span<const std::uint8_t> data, bool has_many_scans) {
  for (std::size_t place = find_marker(data, 0); place < data.size();) {
    if (data[place] == kEndOfImage) return true;
    if (!has_many_scans || place + 2 >= data.size() ||
        kBetweenScans.find(static_cast<char>(data[place])) == std::string_view::npos)
      return false;
    const std::size_t segment_bytes = data[place + 1] << 8 | data[place + 2];
    place = find_marker(data, place + 1 + segment_bytes);
  }
  return false;
}

}  // namespace headrace::jpeg
