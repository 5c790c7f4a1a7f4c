// The lanes need several places to start from, and before there are marks only the first is known.
// But a decoder that starts at a wrong bit soon falls into step by chance, mostly within some tens
// of bytes, and stays in step from then on. So the scan is cut into stretches, and each is traced
// on the guess that an MCU starts at its first bit. A walk from the scan's start then joins them.
// It knows where the next MCU really starts. If a stretch has an MCU at that very bit, that MCU was
// read correctly. If not, the walk reads the MCU itself.
//
// For example, the MCUs really start at the bits 0, 310, 590, 905 and 1210, and the second stretch
// starts at 500. It finds MCUs at 500, 760, 905 and 1210. The walk takes the MCU at 0 from the
// first stretch, and reads those at 310 and 590 itself. From 905 on it takes those of the second. A
// stretch that never falls into step thus costs time, but changes no mark.

#include "formats/jpeg/find_marks.h"

#include <algorithm>

#include "formats/jpeg/unstuffed.h"

namespace headrace::jpeg {
namespace {

// Stretches are traced and joined in rounds, so that what they find stays in the cache.
constexpr std::uint32_t kRoundBits = 8 << 17;
constexpr std::uint32_t kStretchesInRound = 12;
constexpr std::uint32_t kShortestStretchBits = 8 << 10;
// A stretch has room for blocks of this mean length. Only blank areas have shorter ones, and those
// are soon read by the walk.
constexpr std::uint32_t kBitsPerBlock = 6;
constexpr std::uint32_t kSpareBlocks = 8;

class Walk {
 public:
  Walk(const Layout& layout, const LaneDecoder& lanes, const UnstuffedScan& scan)
      : lanes_(lanes),
        scan_(scan),
        grid_(layout),
        mcu_columns_(layout.mcu_columns()),
        blocks_in_mcu_(layout.blocks_in_mcu()),
        index_(grid_.mark_count()),
        mcus_left_(scan.intervals.front().mcu_count) {}

  // Takes the MCUs that start before the end of `stretch`. False if the scan is damaged.
  bool follow(const Stretch& stretch) {
    const std::uint32_t* ends = stretch.block_ends.data();
    const std::uint32_t* const last =
        ends + stretch.block_ends.size() / blocks_in_mcu_ * blocks_in_mcu_;
    std::uint32_t guess = stretch.bit;  // Where the MCU of `ends` starts.
    while (mcus_left_ > 0 && bit_ < stretch.end_bit) {
      for (; ends != last && guess < bit_; ends += blocks_in_mcu_) guess = ends[blocks_in_mcu_ - 1];
      if (!(ends != last && guess == bit_ ? take_mcu(ends) : read_mcu())) return false;
    }
    return stretch.end_bit < scan_.intervals[interval_].end_bit || end_interval();
  }

  CropIndex finish() {
    scan_.count_zeros_in(index_, grid_);
    return std::move(index_);
  }

 private:
  Mark mark() const { return {bit_, dc_[0], dc_[1], dc_[2]}; }

  bool read_mcu() {
    std::array<std::uint32_t, kMostBlocksInMcu> ends{};
    return lanes_.trace_mcu(scan_.bytes.data(), bit_, ends.data()) && take_mcu(ends.data());
  }

  bool take_mcu(const std::uint32_t* ends) {
    if (!lanes_.add_dc(scan_.bytes.data(), bit_, ends, dc_)) return false;
    bit_ = ends[blocks_in_mcu_ - 1];
    --mcus_left_;
    if (++column_ == mcu_columns_) column_ = next_mark_ = 0;
    if (column_ == next_mark_) {
      index_[++place_] = mark();
      next_mark_ += grid_.spacing();
    }
    return true;
  }

  bool end_interval() {
    const std::uint32_t end = scan_.intervals[interval_].end_bit;
    if (mcus_left_ > 0 || bit_ > end) return false;
    if (interval_ + 1 == std::ssize(scan_.intervals)) return true;
    if (bit_ + 8 <= end) return false;
    index_[grid_.restart_place(++interval_)] = mark();
    bit_ = scan_.intervals[interval_].bit;
    mcus_left_ = scan_.intervals[interval_].mcu_count;
    dc_ = {};
    return true;
  }

  const LaneDecoder& lanes_;
  const UnstuffedScan& scan_;
  Grid grid_;
  std::int64_t mcu_columns_;
  std::int64_t blocks_in_mcu_;
  CropIndex index_;

  // The state before the next MCU.
  std::uint32_t bit_ = 0;
  Predictors dc_{};
  std::int64_t interval_ = 0;
  std::int64_t mcus_left_;  // In the interval.
  std::int64_t column_ = 0;
  std::int64_t next_mark_ = grid_.spacing();  // Its column.
  std::int64_t place_ = 0;                    // Of the last mark.
};

}  // namespace

CropIndex find_marks(const Layout& layout, const LaneDecoder& lanes, BufferPool& pool) {
  const std::optional<UnstuffedScan> scan = UnstuffedScan::of(layout, pool);
  if (!scan) return {};
  const auto reserved = pool.reserve(Grid(layout).mark_count() * std::int64_t{sizeof(Mark)});
  Walk walk(layout, lanes, *scan);

  const std::uint32_t scan_bits = scan->intervals.back().end_bit;
  const std::uint32_t round_bits = scan_bits / (scan_bits / kRoundBits + 1) + 1;
  const std::uint32_t stretch_bits =
      std::max(round_bits / kStretchesInRound + 1, kShortestStretchBits);
  const std::size_t most_blocks =
      std::size_t{kStretchesInRound} * (stretch_bits / kBitsPerBlock + kSpareBlocks);
  const Buffer buffer = pool.take(static_cast<std::int64_t>(most_blocks * sizeof(std::uint32_t)));
  const std::span all_room(reinterpret_cast<std::uint32_t*>(buffer.get()), most_blocks);

  std::span room = all_room;
  std::vector<Stretch> round;
  const auto run_round = [&] {
    lanes.trace(scan->bytes.data(), round);
    const bool is_whole =
        std::ranges::all_of(round, [&](const Stretch& stretch) { return walk.follow(stretch); });
    round.clear();
    room = all_room;
    return is_whole;
  };
  for (const UnstuffedScan::Interval& interval : scan->intervals) {
    for (std::uint32_t bit = interval.bit; bit < interval.end_bit; bit += stretch_bits) {
      const std::uint32_t bits = std::min(stretch_bits, interval.end_bit - bit);
      const std::size_t blocks = bits / kBitsPerBlock + kSpareBlocks;
      if (blocks > room.size() && !run_round()) return {};
      round.push_back({bit, bit + bits, room.first(blocks)});
      room = room.subspan(blocks);
    }
  }
  return run_round() ? walk.finish() : CropIndex();
}

}  // namespace headrace::jpeg
