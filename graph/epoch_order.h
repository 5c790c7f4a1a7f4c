#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace headrace {

// How an epoch goes through a dataset. The dataset chooses it, and a checkpoint records its name,
// since a position in one order means nothing in another.
//
// Two mappings lead from a place in the epoch to a record of the dataset. Both are computed on
// demand, so no table of the epoch is kept:
//
//   place      ->  sample id    by EpochOrder, at the consumer
//   sample id  ->  record       by DatasetOrder, in the reader
//
// Take three records with the weights 1, 0 and 3, and an epoch of four samples. The sample ids 0 to
// 3 stand for the records 0, 2, 2 and 2. With `shuffle`, the places 0 to 3 get those four ids in
// another order in every epoch. Only the second mapping needs the weights, so only this small
// description travels from a reader on a node to the consumer.
struct EpochOrder {
  // The numbers are sent between machines, so new kinds go at the end.
  enum class Kind : std::uint8_t {
    global,    // Each record comes once, and a sample's id is its record's number.
    weighted,  // Records are drawn by their weights, or to fill an epoch of a given length.
    // In these two, a sample's id is its place, and the reader does the shuffling too.
    blocks,   // Blocks of records are shuffled, and then the records of a few blocks at a time.
    buckets,  // Records of similar lengths come together.
  };

  Kind kind = Kind::global;
  bool shuffle = false;
  std::uint64_t seed = 0;         // The runtime fills it in.
  std::int64_t record_count = 0;  // The records that a weighted order draws from, or 0.
  std::uint64_t layout = 0;       // A hash of its blocks and lengths, or 0.

  std::string_view name() const;
  // Turns places of an epoch of `size` samples into sample ids. Places past the end start over.
  void find_samples(std::int64_t size, std::int64_t epoch, std::span<std::int64_t> places) const;
  // Names the setting that keeps two readers with these orders from advancing together. Empty if
  // they can.
  std::string_view difference_from(const EpochOrder& other) const;
};

}  // namespace headrace
