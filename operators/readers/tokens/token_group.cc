#include "operators/readers/tokens/token_group.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "core/error.h"
#include "formats/records/row_codec.h"

namespace headrace {
namespace {

// These decide which sequences there are, so they must never change. A sample's time grows with its
// group's documents, and `best_fit` may waste most of a sequence in each group.
constexpr std::int64_t kLeastGroupDocuments = 1024;
constexpr std::int64_t kLeastGroupSequences = 256;
constexpr std::int64_t kMostGroupDocuments = 1 << 16;

template <typename T>
std::string_view memory_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <typename T>
T entry_of(std::string_view memory, std::size_t index) {
  if (index >= memory.size() / sizeof(T)) throw Error("the index does not fit its file");
  T value;
  std::memcpy(&value, &memory[index * sizeof(T)], sizeof(T));
  return value;
}

// What is left of each document after its full sequences goes, longest first, into the fullest bin
// that has room for it.
std::vector<std::vector<std::uint32_t>> fit_ends(const std::vector<Document>& documents,
                                                 std::int64_t sequence_length) {
  const auto end_length = [&](std::uint32_t index) {
    return documents[index].length % sequence_length;
  };
  std::vector<std::uint32_t> order(documents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), end_length);
  std::vector<std::vector<std::uint32_t>> bins;
  std::multimap<std::int64_t, std::size_t> by_room;
  for (const std::uint32_t index : order) {
    if (end_length(index) == 0) break;
    auto best = by_room.lower_bound(end_length(index));
    if (best == by_room.end()) {
      best = by_room.emplace(sequence_length, bins.size());
      bins.emplace_back();
    }
    const auto [room, bin] = *best;
    bins[bin].push_back(index);
    by_room.erase(best);
    by_room.emplace(room - end_length(index), bin);
  }
  return bins;
}

}  // namespace

bool TokenGroup::is_full(std::int64_t documents, std::int64_t tokens,
                         std::int64_t sequence_length) {
  return documents == kMostGroupDocuments ||
         (documents >= kLeastGroupDocuments && tokens >= kLeastGroupSequences * sequence_length);
}

std::string TokenGroup::write(const TokenSource& source, const std::vector<Document>& documents,
                              Packing packing, std::int64_t sequence_length, std::int64_t& extent) {
  std::vector<std::uint32_t> members;
  std::vector<std::uint32_t> bin_ends;
  if (packing == Packing::best_fit) {
    for (const std::vector<std::uint32_t>& bin : fit_ends(documents, sequence_length)) {
      members.insert(members.end(), bin.begin(), bin.end());
      bin_ends.push_back(members.size());
    }
  }
  extent = std::ssize(bin_ends);
  const std::int64_t rounding = packing == Packing::none ? sequence_length - 1 : 0;
  for (const Document& document : documents)
    extent +=
        packing == Packing::join ? document.length : (document.length + rounding) / sequence_length;
  RowWriter row;
  row.add(static_cast<int>(source.dtype)).add(source.data_offset).add(source.block_number);
  row.add_text(source.block).add_text(memory_of(documents));
  return std::move(row.add_text(memory_of(members)).add_text(memory_of(bin_ends)).bytes);
}

TokenGroup::TokenGroup(std::string_view row, std::int64_t sequence_length)
    : sequence_length_(sequence_length) {
  RowReader in(row);
  source_ = {static_cast<DType>(in.count(static_cast<int>(DType::int64))), in.number(), in.number(),
             in.text()};
  documents_ = in.text();
  members_ = in.text();
  bin_ends_ = in.text();
}

Document TokenGroup::document(std::size_t index) const {
  const auto found = entry_of<Document>(documents_, index);
  if (found.first < 0 || found.length < 0) throw Error("the index does not fit its file");
  return found;
}

// The shuffle is Fisher and Yates's, which stops once it has come to the tokens that are wanted.
std::vector<Document> TokenGroup::joined(std::int64_t first, std::int64_t count,
                                         RandomStream* shuffle) const {
  std::vector<std::uint16_t> order(size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<Document> parts;
  std::uint64_t bits = 0;
  for (std::size_t place = 0; place < order.size() && count > 0; ++place) {
    if (shuffle != nullptr) {
      bits = place % 2 == 0 ? shuffle->bits() : bits >> 32;
      std::swap(order[place], order[place + ((bits & UINT32_MAX) * (order.size() - place) >> 32)]);
    }
    const Document whole = document(order[place]);
    if (first < whole.length) {
      parts.push_back({whole.first + first, std::min(count, whole.length - first)});
      count -= parts.back().length;
    }
    first = std::max<std::int64_t>(0, first - whole.length);
  }
  return parts;
}

std::vector<Document> TokenGroup::packed(std::int64_t sequence, Packing packing) const {
  const std::int64_t rounding = packing == Packing::none ? sequence_length_ - 1 : 0;
  for (std::size_t index = 0; index < size(); ++index) {
    const Document whole = document(index);
    const std::int64_t offset = sequence * sequence_length_;
    if (offset + sequence_length_ <= whole.length + rounding)
      return {{whole.first + offset, std::min(sequence_length_, whole.length - offset)}};
    sequence -= (whole.length + rounding) / sequence_length_;
  }
  std::vector<Document> parts;
  for (std::uint32_t member = sequence == 0 ? 0 : entry_of<std::uint32_t>(bin_ends_, sequence - 1);
       member < entry_of<std::uint32_t>(bin_ends_, sequence); ++member) {
    const Document whole = document(entry_of<std::uint32_t>(members_, member));
    const std::int64_t length = whole.length % sequence_length_;
    parts.push_back({whole.first + whole.length - length, length});
  }
  return parts;
}

}  // namespace headrace
