#pragma once

#include <cstdint>
#include <vector>

namespace headrace {

// Runs of records that are cheap to read together, such as the rows of a row group.
struct Blocks {
  std::vector<std::int64_t> ends{};  // The records in each block and those before it.
  std::int64_t window = 0;           // How many blocks are mixed at a time. 0 for all.
};

// One epoch's shuffle, for data that is slow to seek in. The blocks are shuffled and dealt into
// windows, and then the records of each window are shuffled. With four blocks and windows of two:
//
//   blocks     [0 1 2] [3 4] [5 6 7] [8]
//   shuffled   [5 6 7] [0 1 2] | [8] [3 4]
//   the epoch   1 7 5 0 6 2    |  4 8 3
//
// So a reader needs only one window's blocks at a time, and any place is found by itself.
class BlockOrder {
 public:
  BlockOrder(const Blocks& blocks, std::uint64_t seed, std::int64_t epoch);

  std::int64_t operator()(std::int64_t place) const;

 private:
  std::uint64_t seed_;
  std::int64_t epoch_;
  std::int64_t window_count_;
  // For each block in its new order: its first place, and its first record. The places have one
  // entry more.
  std::vector<std::int64_t> places_{0};
  std::vector<std::int64_t> records_;
};

}  // namespace headrace
