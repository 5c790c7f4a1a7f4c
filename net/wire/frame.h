#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "net/messages.h"

// A frame is a header, a Cap'n Proto message, and the raw bytes of its tensors. The functions here
// throw Error for a frame that is malformed or too large.
namespace headrace::net {

struct FrameHeader {
  static constexpr std::uint16_t kMagic = 0x5248;
  static constexpr std::uint16_t kVersion = 2;

  std::uint16_t magic = kMagic;
  std::uint16_t version = kVersion;
  std::uint32_t message_bytes = 0;
  std::uint64_t payload_bytes = 0;

  // Call it before allocating anything for a frame, since the sizes come from the peer.
  void check() const;
};

// The pieces of a frame, in the order of sending. They share the memory of the message's tensors,
// so no elements are copied.
using Frame = std::vector<Tensor>;

Frame encode(const Message& message);

// `message` must be aligned to 8 bytes. The tensors of the result point into `payload`.
Message decode(std::span<const std::byte> message, const Tensor& payload);

}  // namespace headrace::net
