#pragma once

#include <vector>

#include "core/buffer_pool.h"
#include "formats/jpeg/crop_index.h"
#include "formats/jpeg/huffman.h"

namespace headrace::jpeg {

// Reads the MCUs of a scan in order. The layout must outlive it.
class ScanDecoder {
 public:
  ScanDecoder(const Layout& layout, BufferPool& pool);

  // The mark of the next MCU. It counts the stuffed zeros back in, so it points into the file's
  // scan.
  Mark mark();
  bool is_at_restart() const { return mcus_to_restart_ == 0; }
  // Reads one MCU into `blocks`, which must hold zeros, or skips it if `blocks` is null. Returns
  // false at any damage that a decoder would have to repair, and must not be called after that.
  bool read_mcu(Block* const* blocks);

 private:
  bool pass_restart();
  void open_interval(std::size_t start);

  const Layout& layout_;
  BlockDecoder decoder_;
  Buffer buffer_;
  std::uint8_t* bytes_;  // The scan from one restart to the next, unstuffed.
  std::size_t start_ = 0;
  Unstuffed interval_;
  std::vector<std::size_t> zeros_;
  std::size_t zeros_passed_ = 0;
  std::int64_t restarts_ = 0;
  std::int64_t mcus_to_restart_ = 0;
  std::uint64_t bit_ = 0;
  Predictors dc_{};
};

}  // namespace headrace::jpeg
