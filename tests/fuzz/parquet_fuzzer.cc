// Reads every column of a Parquet file in every way. A slice must give what its whole page does.

#include "formats/parquet/page_codecs.h"
#include "formats/parquet/row_values.h"
#include "formats/parquet/slices.h"
#include "tests/fuzz/memory_source.h"

using namespace headrace;
using namespace headrace::parquet;

namespace {

constexpr std::int64_t kAllowedBytes = 4 << 20;
constexpr std::int64_t kMostRows = 2000;

template <typename Action>
void unless_refused(const Action& action) {
  try {
    action();
  } catch (const Error&) {
    return;
  }
}

void read_rows(const DecodedBlock& decoded, const OutputType& type) {
  for (std::int64_t row = 0; row < std::min(decoded.block().row_count, kMostRows); ++row) {
    const RowValue value{decoded, 0, row};
    unless_refused([&] { value.as(type, row % 2 == 0 ? std::optional(0.0) : std::nullopt); });
    unless_refused([&] { value.as_cell(); });
  }
}

void compare_slices(std::string_view data, const DecodedBlock& decoded, const Column& leaf,
                    const Chunk& chunk) {
  const LeafRows& rows = decoded.leaves(0)[0];
  std::int64_t row = 0;
  find_slices(source_in_memory(data), leaf, chunk, [&](const std::optional<Slice>& slice) {
    if (row == std::min(decoded.block().row_count, kMostRows)) throw Error("enough");
    const std::uint32_t index = rows.starts[row++].value;
    if (!slice) return;
    std::string value(slice->size, '\0');
    try {
      slice->unpack(data.substr(slice->stored.offset, slice->stored.size), value);
    } catch (const Error&) {
      std::abort();
    }
    if (value != rows.values.bytes(index)) std::abort();
  });
}

void read_column(std::string_view data, const Footer& footer, const Column& column,
                 const OutputType& type) {
  const ByteSource source = source_in_memory(data);
  for (const Block& block : plan_blocks(source, footer, {column})) {
    RowWriter stored;
    block.write(stored);
    RowReader in(stored.bytes);
    const DecodedBlock decoded(Block::read(in), source, Allowance(kAllowedBytes));
    read_rows(decoded, type);
    const Column* leaf = column.only_leaf();
    if (leaf == nullptr || leaf->type.physical != Physical::bytes || leaf->repetition > 0) return;
    const Chunk& chunk = footer.groups[0].chunks[leaf->chunk];
    if (block.first_row == 0 && chunk.codec <= kSnappy && chunk.offset_index.size == 0)
      compare_slices(data, decoded, *leaf, chunk);
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  const std::string_view data(reinterpret_cast<const char*>(bytes), size);
  unless_refused([&] {
    const Footer footer = Footer::read(source_in_memory(data));
    const Column root = Column::of_schema(footer.schema);
    for (const Column& child :
         std::span(root.children).first(std::min<std::size_t>(root.children.size(), 16))) {
      for (const OutputType& type : {OutputType(), OutputType::usual_for(child)})
        unless_refused([&] { read_column(data, footer, type.select(root, child.name), type); });
    }
  });
  return 0;
}
