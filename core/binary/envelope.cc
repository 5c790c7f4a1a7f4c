#include "core/binary/envelope.h"

#include <fmt/format.h>

#include <cstring>

#include "core/error.h"
#include "core/hash.h"

namespace headrace {
namespace {

struct Header {
  std::uint64_t version;
  std::uint64_t checksum;
};

}  // namespace

std::string Envelope::wrap(std::string_view payload) const {
  const Header header{version, hash64(payload)};
  return std::string(magic)
      .append(reinterpret_cast<const char*>(&header), sizeof(header))
      .append(payload);
}

std::string_view Envelope::unwrap(std::string_view bytes) const {
  if (!matches(bytes)) throw Error(fmt::format("this is not a Headrace {}", noun));
  bytes.remove_prefix(magic.size());
  Header header{};
  if (bytes.size() < sizeof(header)) throw Error(fmt::format("the {} is cut short", noun));
  std::memcpy(&header, bytes.data(), sizeof(header));
  bytes.remove_prefix(sizeof(header));
  if (header.version == 0 || header.version > version) {
    throw Error(fmt::format("the {} has format version {}, and this release reads up to version {}",
                            noun, header.version, version));
  }
  if (header.checksum != hash64(bytes))
    throw Error(fmt::format("the {} is damaged or cut short", noun));
  return bytes;
}

}  // namespace headrace
