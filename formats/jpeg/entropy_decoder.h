#pragma once

#include "formats/jpeg/scan_decoder.h"

namespace headrace::jpeg {

// Takes the place of libjpeg's Huffman decoder, which is most of its time, for one pass over a
// scan. It repairs nothing: if it meets damage, the pixels are void and libjpeg must start again
// alone.
class EntropyDecoder {
 public:
  // After jpeg_start_decompress. Only the given columns of pixels get their coefficients. No other
  // may be alive on this thread.
  EntropyDecoder(jpeg_decompress_struct& info, Layout layout, std::int64_t left, std::int64_t right,
                 BufferPool& pool);
  EntropyDecoder(const EntropyDecoder&) = delete;
  EntropyDecoder& operator=(const EntropyDecoder&) = delete;
  ~EntropyDecoder();

  bool met_damage() const { return met_damage_; }

 private:
  static int decode_mcu(jpeg_decompress_struct* info, Block** blocks);

  Layout layout_;
  ScanDecoder decoder_;
  std::int64_t columns_;  // These four count MCUs.
  std::int64_t left_;
  std::int64_t right_;
  std::int64_t column_ = 0;
  bool met_damage_ = false;
};

}  // namespace headrace::jpeg
