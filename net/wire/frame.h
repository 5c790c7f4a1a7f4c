#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "net/messages.h"

// A frame is a header, a Cap'n Proto message, and the raw bytes of its tensors. All throw Error.
namespace headrace::net {

struct FrameHeader {
  static constexpr std::uint16_t kMagic = 0x5248;
  static constexpr std::uint16_t kVersion = 2;

  std::uint16_t magic = kMagic;
  std::uint16_t version = kVersion;
  std::uint32_t message_bytes = 0;
  std::uint64_t payload_bytes = 0;

  // Before anything is allocated for the frame.
  void check() const;
};

// Sent in order. The pieces share the tensors' memory, so nothing is copied.
using Frame = std::vector<Tensor>;

Frame encode(const Message& message);

// `message` is aligned to 8 bytes. The tensors of the result share `payload`.
Message decode(std::span<const std::byte> message, const Tensor& payload);

}  // namespace headrace::net
