#pragma once

#include "formats/jpeg/scan_decoder.h"

namespace headrace::jpeg {

// Replaces libjpeg's Huffman decoder, where libjpeg spends most of its time, for one pass over a
// scan. Unlike libjpeg's, it repairs nothing. If it meets damage the pixels are invalid, and the
// caller must decode the file again without it.
class EntropyDecoder {
 public:
  // Construct it after jpeg_start_decompress. It stores coefficients only for the MCUs that overlap
  // the pixel columns [left, right). A thread may have only one EntropyDecoder at a time.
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
