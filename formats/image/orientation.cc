#include "formats/image/orientation.h"

#include <algorithm>
#include <cstdint>
#include <optional>

namespace headrace {
namespace {

using namespace std::string_view_literals;

// An EXIF block is a TIFF file. Bytes 4 to 7 give the place of its first directory, which is a
// count and then entries of 12 bytes: a tag (2), a type (2), a count (4) and a short value (4).
std::optional<std::uint32_t> exif_orientation(std::string_view block) {
  constexpr auto kPrefix = "Exif\0\0"sv;
  constexpr std::uint32_t kOrientationTag = 0x112;
  constexpr std::size_t kEntryBytes = 12;
  enum Type : std::uint8_t { kShort = 3, kLong = 4, kSignedShort = 8, kSignedLong = 9 };

  while (block.starts_with(kPrefix)) block.remove_prefix(kPrefix.size());
  const bool is_big_endian = block.starts_with("MM");
  if (!is_big_endian && !block.starts_with("II")) return std::nullopt;
  const auto number_at = [&](std::size_t offset, std::size_t size) {
    std::uint32_t number = 0;
    for (std::size_t index = 0; index < size && offset + size <= block.size(); ++index) {
      const std::size_t place = offset + (is_big_endian ? index : size - 1 - index);
      number = number << 8 | static_cast<std::uint8_t>(block[place]);
    }
    return number;
  };
  const std::size_t directory = number_at(4, 4);
  const std::size_t end =
      std::min(block.size(), directory + 2 + kEntryBytes * number_at(directory, 2));
  for (std::size_t entry = directory + 2; entry + kEntryBytes <= end; entry += kEntryBytes) {
    if (number_at(entry, 2) != kOrientationTag || number_at(entry + 4, 4) == 0) continue;
    const std::uint32_t type = number_at(entry + 2, 2);
    const std::size_t size = type == kShort || type == kSignedShort ? 2 : 4;
    if (size == 4 && type != kLong && type != kSignedLong) return 1;
    const bool lies_elsewhere = size * number_at(entry + 4, 4) > 4;
    return number_at(lies_elsewhere ? number_at(entry + 8, 4) : entry + 8, size);
  }
  return std::nullopt;
}

// XMP gives it either as an attribute, `tiff:Orientation="6"`, or as an element,
// `<tiff:Orientation>6`.
std::uint32_t xmp_orientation(std::string_view packet) {
  constexpr auto kName = "tiff:Orientation"sv;
  for (std::size_t found = packet.find(kName); found != std::string_view::npos;
       found = packet.find(kName)) {
    packet.remove_prefix(found + kName.size());
    const std::size_t digit = packet.starts_with("=\"") ? 2 : (packet.starts_with('>') ? 1 : 0);
    if (digit > 0 && digit < packet.size() && packet[digit] >= '0' && packet[digit] <= '9')
      return packet[digit] - '0';
  }
  return 1;
}

}  // namespace

int orientation_in(std::string_view exif, std::string_view xmp) {
  const std::optional<std::uint32_t> tagged = exif_orientation(exif);
  const std::uint32_t value = tagged ? *tagged : xmp_orientation(xmp);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

}  // namespace headrace
