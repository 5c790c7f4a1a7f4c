#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/random.h"
#include "formats/records/token_files.h"

// A group is a thousand or more neighbouring documents, and one row of a token file's table. How
// its documents make sequences depends only on that row, the seed and the epoch. So a job keeps no
// plan of the epoch, and finds any sequence at once.
//
// Take the documents A, B and C, of 5, 2 and 3 tokens, and sequences of 4.
//
//   join       C C C A | A A A A | B B ...    shuffled anew in each epoch, and the next group goes
//   on best_fit   A A A A | C C C A | B B - -    the same in each epoch none       A A A A | A | B
//   B | C C C
namespace headrace {

// In the order of the argument's choices.
enum class Packing : std::uint8_t { join, best_fit, none };

// Where a group's tokens lie.
struct TokenSource {
  DType dtype = DType::uint16;
  std::int64_t data_offset = 0;
  // In a Parquet file, tokens count from the start of a block instead.
  std::int64_t block_number = 0;
  std::string_view block{};
};

class TokenGroup {
 public:
  // Whether that many documents with that many tokens make a group.
  static bool is_full(std::int64_t documents, std::int64_t tokens, std::int64_t sequence_length);
  // Returns the row. `extent` gets its tokens for `join`, and otherwise its sequences.
  static std::string write(const TokenSource& source, const std::vector<Document>& documents,
                           Packing packing, std::int64_t sequence_length, std::int64_t& extent);

  // `row` must outlive it.
  TokenGroup(std::string_view row, std::int64_t sequence_length);

  const TokenSource& source() const { return source_; }
  // The parts of documents that make `count` of its joined tokens, from `first` on. It may have
  // fewer. `shuffle` may be null.
  std::vector<Document> joined(std::int64_t first, std::int64_t count, RandomStream* shuffle) const;
  // Those of one of its sequences, under the other two packings.
  std::vector<Document> packed(std::int64_t sequence, Packing packing) const;

 private:
  std::size_t size() const { return documents_.size() / sizeof(Document); }
  Document document(std::size_t index) const;

  std::int64_t sequence_length_;
  TokenSource source_;
  std::string_view documents_;  // As they lie in memory.
  // For `best_fit`: the documents whose ends share a sequence, and where each such bin ends among
  // them. Both are uint32.
  std::string_view members_;
  std::string_view bin_ends_;
};

}  // namespace headrace
