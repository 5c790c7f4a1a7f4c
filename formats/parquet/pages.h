#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "formats/parquet/column.h"
#include "formats/parquet/values.h"

namespace headrace::parquet {

// The entries of one leaf in some rows. column.h explains their levels.
struct LeafRows {
  explicit LeafRows(const Column& leaf) : values(leaf.type) {}

  int definition(std::int64_t entry) const { return definitions.empty() ? 0 : definitions[entry]; }
  int repetition(std::int64_t entry) const { return repetitions.empty() ? 0 : repetitions[entry]; }

  Values values;
  std::int64_t entry_count = 0;
  // Empty where a level can only be 0.
  std::vector<std::uint8_t> definitions{};
  std::vector<std::uint8_t> repetitions{};

  // Fills in what follows, once all pages are there.
  void find_rows(const Column& leaf, Allowance& allowance);

  struct Start {
    std::uint32_t entry = 0;
    std::uint32_t value = 0;
  };
  std::vector<Start> starts{};  // Of each row, and then the end.
};

// A page as it lies in the file.
struct StoredPage {
  PageHeader header{};
  std::int64_t offset = 0;  // Of its header.
  std::string_view body{};
  std::shared_ptr<const void> owner{};  // Of the body. If null, the body is valid only for now.
};

// The compressed part of a page.
struct UnpackedPart {
  std::int64_t offset = 0;  // In the file.
  std::int32_t codec = 0;
  std::string_view stored{};
  std::string_view bytes{};
};

// Decodes the pages of one chunk, in their order.
class PageDecoder {
 public:
  // `leaf` must outlive it.
  PageDecoder(const Column& leaf, std::int32_t codec) : leaf_(&leaf), codec_(codec) {}

  // Keeps a dictionary, and adds the entries of a data page to `rows`. Returns the part of the page
  // that its values were read from. A dictionary's body must stay valid.
  UnpackedPart add(const StoredPage& page, LeafRows& rows, Allowance& allowance);

 private:
  const Column* leaf_;
  std::int32_t codec_;
  std::shared_ptr<Values> dictionary_;
};

// Calls `visit` for each page of a chunk, and holds only one in memory at a time.
void scan_pages(const ByteSource& file, const Chunk& chunk,
                const std::function<void(const StoredPage&)>& visit);

}  // namespace headrace::parquet
