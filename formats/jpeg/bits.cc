#include "formats/jpeg/bits.h"

#include <algorithm>

#include "kernels/jpeg/lanes.h"

namespace headrace::jpeg {
namespace {

// Copies up to and including the first 0xff, or everything if there is none. Returns the count.
std::size_t copy_run(std::span<const std::uint8_t> from, std::uint8_t* to) {
  const auto* found = static_cast<const std::uint8_t*>(std::memchr(from.data(), 0xff, from.size()));
  const std::size_t count = found == nullptr ? from.size() : found + 1 - from.data();
  std::memcpy(to, from.data(), count);
  return count;
}

}  // namespace

Unstuffed unstuff(std::span<const std::uint8_t> from, std::uint8_t* to,
                  std::vector<std::uint32_t>* zeros) {
  Unstuffed done;
  while (done.read < from.size()) {
    const std::size_t count = copy_run(from.subspan(done.read), to + done.written);
    done = {done.read + count, done.written + count};
    if (done.read == from.size()) break;
    if (from[done.read] != 0) return {done.read - 1, done.written - 1};
    if (zeros != nullptr) zeros->push_back(done.written - 1);
    ++done.read;
  }
  return done;
}

std::uint8_t* stuff(std::span<const std::uint8_t> from, std::uint8_t* to) {
  while (!from.empty()) {
    const std::size_t count = copy_run(from, to);
    from = from.subspan(count);
    to += count;
    if (to[-1] == 0xff) *to++ = 0;
  }
  return to;
}

void BitWriter::copy(const std::uint8_t* bytes, std::uint64_t first_bit, std::uint64_t end_bit) {
  const auto put_some = [&](std::uint64_t most) {
    const auto count = static_cast<unsigned>(std::min(most, end_bit - first_bit));
    if (count > 0) put(peek(bytes, first_bit) >> (64 - count), count);
    first_bit += count;
  };
  put_some((8 - pending_count_) % 8);
  // The output is now at the start of a byte, so whole bytes can be shifted into place, in a loop
  // that vectorizes.
  const std::uint8_t* from = bytes + first_bit / 8;
  std::uint8_t* to = next_;
  const std::size_t whole_bytes = (end_bit - first_bit) / 8;
  const auto factor = static_cast<std::uint16_t>(1U << first_bit % 8);
  for (std::size_t index = 0; index < whole_bytes; ++index)
    to[index] = static_cast<std::uint16_t>((from[index] << 8 | from[index + 1]) * factor) >> 8;
  next_ += whole_bytes;
  first_bit += 8 * whole_bytes;
  put_some(8);
}

std::span<const std::uint8_t> BitWriter::finish() {
  if (pending_count_ > 0) put(0xffU >> pending_count_, 8 - pending_count_);
  return {start_, next_};
}

}  // namespace headrace::jpeg
