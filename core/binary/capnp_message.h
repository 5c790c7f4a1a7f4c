#pragma once

#include <kj/string.h>
#include <optional>

// Cap'n Proto 0.9 predates C++20's reversed comparisons, and Clang refuses its headers without
// these.
#ifdef __clang__
namespace kj {
inline bool operator==(const char* left, const StringPtr& right) {
  return right == StringPtr(left);
}
inline bool operator!=(const char* left, const StringPtr& right) {
  return !(right == StringPtr(left));
}
}  // namespace kj
#endif

#include <capnp/message.h>
#include <capnp/serialize.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include "core/binary/envelope.h"
#include "core/error.h"

// For source files only: no public header may show Cap'n Proto.
namespace headrace {

template <typename Root, typename Writer>
std::string write_message(const Envelope& envelope, const Writer& writer) {
  capnp::MallocMessageBuilder message;
  writer(message.initRoot<Root>());
  const kj::Array<capnp::word> words = capnp::messageToFlatArray(message);
  return envelope.wrap({words.asChars().begin(), words.asChars().size()});
}

// This and `read_message` throw Error for anything but a whole, well-formed message.
template <typename Root, typename Parse>
auto read_words(kj::ArrayPtr<const capnp::word> words, const Parse& parse) {
  if (words.size() == 0) throw Error("the message is empty");
  try {
    // Pointers can overlap, so without this bound a small message could expand without end.
    const capnp::ReaderOptions options{.traversalLimitInWords = 4 * words.size(),
                                       .nestingLimit = 16};
    capnp::FlatArrayMessageReader message(words, options);
    return parse(message.getRoot<Root>());
  } catch (const kj::Exception& error) {
    throw Error(std::string("the message is malformed: ") + error.getDescription().cStr());
  }
}

template <typename Root, typename Parse>
auto read_message(const Envelope& envelope, std::string_view bytes, const Parse& parse) {
  const std::string_view payload = envelope.unwrap(bytes);
  // Cap'n Proto needs aligned words, so the payload is copied.
  auto words = kj::heapArray<capnp::word>(payload.size() / sizeof(capnp::word));
  std::copy_n(payload.begin(), words.asChars().size(), words.asChars().begin());
  return read_words<Root>(words, parse);
}

// Reads a cache entry. An entry can be made again, so one that does not parse is treated as missing
// instead of as an error.
template <typename Root, typename Parse>
auto read_cached_message(const Envelope& envelope, std::string_view bytes, const Parse& parse)
    -> std::optional<decltype(parse({}))> {
  if (bytes.empty()) return std::nullopt;
  try {
    return read_message<Root>(envelope, bytes, parse);
  } catch (const Error&) {
    return std::nullopt;
  }
}

inline std::string to_string(capnp::Text::Reader text) { return {text.begin(), text.size()}; }
inline std::string to_string(capnp::Data::Reader data) {
  return {data.asChars().begin(), data.size()};
}
inline capnp::Data::Reader as_data(const std::string& text) {
  return kj::arrayPtr(text.data(), text.size()).asBytes();
}

}  // namespace headrace
