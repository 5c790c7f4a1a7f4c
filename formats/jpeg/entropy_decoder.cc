#include "formats/jpeg/entropy_decoder.h"

#include <cstdio>  // jpeglib.h needs it first.

#define JPEG_INTERNALS  // For `decode_mcu`, which has kept its place and meaning since libjpeg 6.
#include <jpeglib.h>

namespace headrace::jpeg {
namespace {

// The callback finds its object here, since the error handler already uses `client_data`, the only
// pointer that libjpeg keeps for its caller.
thread_local EntropyDecoder* active = nullptr;

}  // namespace

EntropyDecoder::EntropyDecoder(jpeg_decompress_struct& info, Layout layout, std::int64_t left,
                               std::int64_t right, BufferPool& pool)
    : layout_(std::move(layout)),
      decoder_(layout_, pool),
      columns_(layout_.mcu_columns()),
      left_(left / layout_.mcu_width),
      right_((right + layout_.mcu_width - 1) / layout_.mcu_width) {
  active = this;
  info.entropy->decode_mcu = decode_mcu;
}

EntropyDecoder::~EntropyDecoder() { active = nullptr; }

// libjpeg asks for every MCU in order, and gives no blocks for rows that it skips.
int EntropyDecoder::decode_mcu(jpeg_decompress_struct* /*info*/, Block** blocks) {
  EntropyDecoder& self = *active;
  const bool is_wanted = self.column_ >= self.left_ && self.column_ < self.right_;
  if (++self.column_ == self.columns_) self.column_ = 0;
  self.met_damage_ = self.met_damage_ || !self.decoder_.read_mcu(is_wanted ? blocks : nullptr);
  return TRUE;
}

}  // namespace headrace::jpeg
