// The input is a frame as it comes off the wire.

#include <cstring>

#include "net/wire/frame.h"

using namespace headrace;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  net::FrameHeader header;
  if (size < sizeof(header)) return 0;
  std::memcpy(&header, data, sizeof(header));
  const std::span rest(data + sizeof(header), size - sizeof(header));
  const auto copy_of = [](std::span<const std::uint8_t> bytes) {
    return Tensor::of({std::ssize(bytes)}, bytes);
  };
  try {
    header.check();
    if (header.message_bytes > rest.size()) return 0;
    const net::Message message = net::decode(copy_of(rest.first(header.message_bytes)).bytes(),
                                             copy_of(rest.subspan(header.message_bytes)));
    // Copying touches every byte that a tensor claims.
    std::string again;
    for (const Tensor& piece : net::encode(message)) again += piece.chars();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
