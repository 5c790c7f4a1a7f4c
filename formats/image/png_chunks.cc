#include "formats/image/png_chunks.h"

#include <zlib.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <string>

#include "core/error.h"
#include "formats/image/orientation.h"

namespace headrace {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kSignatureBytes = 8;
constexpr std::size_t kHeaderBytes = 8;  // A length and a type.
constexpr std::size_t kChecksumBytes = 4;
// Compressed text can inflate to any size, so all past this length is dropped.
constexpr std::size_t kLongestText = 1 << 20;

struct Chunk {
  std::string_view type;
  std::string_view data;
};

std::string_view after(std::string_view text, char separator) {
  const std::size_t place = text.find(separator);
  return place == std::string_view::npos ? "" : text.substr(place + 1);
}

std::string inflated(std::string_view packed) {
  std::string text(kLongestText, '\0');
  uLongf size = text.size();
  if (uncompress(reinterpret_cast<Bytef*>(text.data()), &size,
                 reinterpret_cast<const Bytef*>(packed.data()), packed.size()) == Z_MEM_ERROR)
    throw MachineError("cannot decode the PNG: out of memory");
  text.resize(size);
  return text;
}

// Returns the text of a text chunk. All three kinds start with a keyword. Before the text, zTXt
// then has a compression method, and iTXt has a compression flag, a method, a language and a
// translated keyword.
std::string text_of(const Chunk& chunk) {
  const std::string_view rest = after(chunk.data, '\0');
  if (rest.size() < 2) return "";
  if (chunk.type == "zTXt") return inflated(rest.substr(1));
  const bool is_plain = chunk.type == "tEXt";
  const std::string_view text = is_plain ? rest : after(after(rest.substr(2), '\0'), '\0');
  return is_plain || rest[0] == 0 ? std::string(text.substr(0, kLongestText)) : inflated(text);
}

// ImageMagick writes an empty line, a name, a length, and then lines of hexadecimal digits.
std::string bytes_of_raw_profile(std::string_view profile) {
  std::string digits(after(after(after(profile, '\n'), '\n'), '\n'));
  std::erase_if(digits, [](unsigned char letter) { return std::isxdigit(letter) == 0; });
  std::string bytes;
  for (std::size_t place = 0; place + 1 < digits.size(); place += 2) {
    std::uint8_t byte = 0;
    std::from_chars(&digits[place], &digits[place + 2], byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

PngChunks PngChunks::of(std::string_view file) {
  PngChunks found;
  std::string_view exif;
  Chunk raw_profile;
  Chunk xmp;
  for (std::size_t place = kSignatureBytes; place + kHeaderBytes <= file.size();) {
    std::uint32_t length = 0;
    std::memcpy(&length, &file[place], sizeof(length));
    length = __builtin_bswap32(length);
    const Chunk chunk{file.substr(place + 4, 4), file.substr(place + kHeaderBytes, length)};
    place += kHeaderBytes + length + kChecksumBytes;
    // Some files have other bytes in place of IEND. A type that no chunk could have ends the walk.
    if (!std::ranges::all_of(chunk.type, [](unsigned char letter) { return std::isalnum(letter); }))
      break;
    found.has_end = chunk.type == "IEND";
    found.is_cut_short = !found.has_end && chunk.data.size() < length;
    if (found.has_end) break;
    if (chunk.type == "eXIf") exif = chunk.data;
    if (chunk.type != "tEXt" && chunk.type != "zTXt" && chunk.type != "iTXt") continue;
    if (chunk.type == "tEXt" && chunk.data.starts_with("exif\0"sv)) exif = after(chunk.data, '\0');
    if (chunk.data.starts_with("Raw profile type exif\0"sv)) raw_profile = chunk;
    if (chunk.data.starts_with("XML:com.adobe.xmp\0"sv)) xmp = chunk;
  }
  const std::string profile = exif.empty() ? bytes_of_raw_profile(text_of(raw_profile)) : "";
  found.orientation = orientation_in(exif.empty() ? profile : exif, text_of(xmp));
  return found;
}

}  // namespace headrace
