#include "formats/jpeg/scan_decoder.h"

namespace headrace::jpeg {

ScanDecoder::ScanDecoder(const Layout& layout, BufferPool& pool)
    : layout_(layout),
      decoder_(layout),
      buffer_(pool.take(static_cast<std::int64_t>(layout.scan.size() + kSlackBytes))),
      bytes_(reinterpret_cast<std::uint8_t*>(buffer_.get())) {
  open_interval(0);
}

Mark ScanDecoder::mark() {
  while (zeros_passed_ < zeros_.size() && zeros_[zeros_passed_] < bit_ / 8) ++zeros_passed_;
  return {static_cast<std::uint32_t>(8 * (start_ + zeros_passed_) + bit_), dc_[0], dc_[1], dc_[2]};
}

bool ScanDecoder::read_mcu(Block* const* blocks) {
  if (is_at_restart() && !pass_restart()) return false;
  --mcus_to_restart_;
  decoder_.read_mcu(bytes_, bit_, dc_, blocks);
  return decoder_.is_valid() && bit_ <= 8 * interval_.written;
}

bool ScanDecoder::pass_restart() {
  const std::size_t marker = start_ + interval_.read;
  if ((bit_ + 7) / 8 != interval_.written || marker + 2 > layout_.scan.size() ||
      layout_.scan[marker + 1] != 0xd0 + restarts_++ % 8) {
    return false;
  }
  open_interval(marker + 2);
  return true;
}

void ScanDecoder::open_interval(std::size_t start) {
  zeros_.clear();
  zeros_passed_ = 0;
  start_ = start;
  interval_ = unstuff(layout_.scan.subspan(start), bytes_, &zeros_);
  mcus_to_restart_ = layout_.restart_interval > 0 ? layout_.restart_interval : -1;
  bit_ = 0;
  dc_ = {};
}

}  // namespace headrace::jpeg
