#include "formats/audio/mended_file.h"

#include <ogg/ogg.h>

#include <algorithm>
#include <cstring>

#include "core/error.h"

namespace headrace {
namespace {

[[noreturn]] void refuse_cut() { throw SampleError("the file is truncated"); }

// Android's recorder never marks its last page, which `page` is.
MendedFile with_last_page(std::string_view link, std::string_view page, std::size_t header_bytes) {
  constexpr char kEndsStream = 4;
  if ((page[5] & kEndsStream) != 0) return {link};
  if (page[header_bytes - 1] == '\xff') refuse_cut();  // Its last packet goes on.
  std::string marked(page);
  marked[5] |= kEndsStream;
  auto* bytes = reinterpret_cast<unsigned char*>(marked.data());
  ogg_page parts{bytes, static_cast<long>(header_bytes), bytes + header_bytes,
                 static_cast<long>(page.size() - header_bytes)};
  ogg_page_checksum_set(&parts);
  return {link, static_cast<std::size_t>(page.data() - link.data()), marked};
}

std::vector<MendedFile> mend_ogg(std::string_view file) {
  constexpr std::size_t kFixedBytes = 27;
  const auto begins_stream = [](std::string_view page) { return (page[5] & 2) != 0; };
  const auto is_page = [](std::string_view bytes) {
    return !bytes.empty() && std::string_view("OggS").starts_with(bytes.substr(0, 4));
  };
  std::vector<MendedFile> links;
  std::size_t start = 0;
  for (std::size_t end = 0; is_page(file.substr(end));) {
    std::string_view page = file.substr(end);
    if (page.size() < kFixedBytes) refuse_cut();
    const std::size_t header_bytes = kFixedBytes + static_cast<std::uint8_t>(page[26]);
    std::size_t size = header_bytes;
    for (const char segment : page.substr(kFixedBytes, header_bytes - kFixedBytes))
      size += static_cast<std::uint8_t>(segment);
    if (size > page.size()) refuse_cut();
    const std::string_view rest = page.substr(size);
    page = page.substr(0, size);
    end += size;
    const bool starts_anew =
        rest.size() >= kFixedBytes && begins_stream(rest) && !begins_stream(page);
    if (is_page(rest) && !starts_anew) continue;
    // A tag may follow the last page, but more pages after junk mean that one is damaged.
    if (!is_page(rest) && rest.find("OggS") != std::string_view::npos)
      throw SampleError("a page of it is damaged");
    links.push_back(with_last_page(file.substr(start, end - start), page, header_bytes));
    start = end;
  }
  return links;
}

std::uint64_t little_endian(std::string_view file, std::size_t offset) {
  std::uint32_t number = 0;
  file.copy(reinterpret_cast<char*>(&number), sizeof(number), std::min(offset, file.size()));
  return number;
}

bool is_chunk_or_tag(std::string_view bytes) {
  const auto is_letter = [](char letter) { return letter >= ' ' && letter <= '~'; };
  return bytes.starts_with("ID3") || bytes.starts_with("TAG") || bytes.starts_with("APET") ||
         bytes.find_first_not_of('\0') == std::string_view::npos ||
         (std::ranges::all_of(bytes.substr(0, 4), is_letter) &&
          little_endian(bytes, 4) <= bytes.size());
}

MendedFile mend_wav(std::string_view file) {
  std::size_t offset = 12;
  while (offset + 8 <= file.size() && file.substr(offset, 4) != "data")
    offset += 8 + (little_endian(file, offset + 4) + 1) / 2 * 2;
  if (offset + 8 > file.size()) return {file};
  const std::uint64_t stated = little_endian(file, offset + 4);
  const std::uint64_t there = file.size() - offset - 8;
  if (stated > there) {
    // A file that was written to a pipe states a huge length. Some recorders state the file's size
    // for that of the samples, and others get only the outer size right.
    constexpr std::uint64_t kUnknownToAPipe = 0x7ffff000;
    const auto is_files = [&](std::uint64_t size) {
      return size == file.size() || size + 8 == file.size();
    };
    const bool is_whole = stated >= kUnknownToAPipe || little_endian(file, 4) + 8 == file.size() ||
                          (is_files(stated) && little_endian(file, 4) < stated + offset);
    if (!is_whole) refuse_cut();
    return {file};
  }
  // A recorder that was stopped has not brought its header up to date.
  constexpr std::uint64_t kMostJunkBytes = 4096;
  const std::string_view rest = file.substr(offset + 8 + stated);
  const bool goes_on = (stated == 0 || rest.size() > kMostJunkBytes) && !is_chunk_or_tag(rest) &&
                       !is_chunk_or_tag(rest.substr(1));
  if (!goes_on || there > UINT32_MAX) return {file};
  return {file, offset + 4, std::string(reinterpret_cast<const char*>(&there), 4)};
}

// Its length is the last 36 bits of the bytes 21 to 25, and 0 stands for one that is not known.
MendedFile without_length(std::string_view flac) {
  const auto byte = [&](std::size_t place) -> std::int64_t {
    return static_cast<std::uint8_t>(flac[place]);
  };
  std::int64_t frames = byte(21) & 0xf;
  for (std::size_t place = 22; place < 26; ++place) frames = frames << 8 | byte(place);
  std::string patch(5, '\0');
  patch[0] = static_cast<char>(byte(21) & 0xf0);
  return {flac, 21, patch, frames};
}

}  // namespace

// Each block ends in its own CRC-16, so that of whole blocks in a row is 0.
bool ends_with_whole_block(std::string_view flac) {
  constexpr std::size_t kTagBytes = 128;
  if (flac.size() > kTagBytes && flac.substr(flac.size() - kTagBytes).starts_with("TAG"))
    flac.remove_suffix(kTagBytes);
  std::size_t start = 4;
  for (bool is_last = false; !is_last && start + 4 <= flac.size();) {
    is_last = (flac[start] & 0x80) != 0;
    start += 4 + (__builtin_bswap32(little_endian(flac, start)) & 0xffffff);
  }
  if (start >= flac.size()) return false;
  unsigned sum = 0;
  for (const char byte : flac.substr(start)) {
    sum ^= static_cast<unsigned>(static_cast<std::uint8_t>(byte)) << 8;
    for (int bit = 0; bit < 8; ++bit) sum = (sum << 1 ^ (sum >> 15) * 0x8005) & 0xffff;
  }
  return sum == 0;
}

std::vector<MendedFile> mend_sound(std::string_view file, bool keeps_length) {
  if (file.starts_with("OggS")) return mend_ogg(file);
  if (file.starts_with("RIFF")) return {mend_wav(file)};
  if (file.starts_with("fLaC") && file.size() > 26 && !keeps_length) return {without_length(file)};
  return {{file}};
}

}  // namespace headrace
