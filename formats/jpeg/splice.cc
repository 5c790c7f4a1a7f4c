// Within each row of MCUs, the region's bits lie between two marks of the crop index. Those pieces
// are copied one after another, under a new header. They cannot be copied quite as they are, since
// a block stores its DC value as the difference from the previous block's. Each piece now follows
// another block, so its first difference in each component is coded anew from the marks' values.
//
// For example, take a photo of 500x375 with MCUs of 16x16, which has 11 marks a row, 48 pixels
// apart. A window of 80x20 at (100, 40) widens to the region of 96x32 at (96, 32). That is two
// pieces of 6 MCUs: from mark 24 to 26, and from mark 35 to 37. Say that the luma values of those
// marks are 50, 60, 41 and 45, and that the pieces start with the differences 3 and -2. The cutout
// starts from 0, so the 3 becomes 50 + 3 - 0 = 53. The first piece ends at 60, so the -2 becomes
// 41 - 2 - 60 = -21.
//
// A restart marker resets the DC values, so it splits a piece in two. The cutout has no restarts.

#include "formats/jpeg/splice.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "formats/jpeg/bits.h"
#include "formats/jpeg/unstuffed.h"
#include "kernels/jpeg/lanes.h"

namespace headrace::jpeg {
namespace {

std::uint8_t* bytes_of(const Buffer& buffer) {
  return reinterpret_cast<std::uint8_t*>(buffer.get());
}

// Joins pieces into one unstuffed scan. A piece's first MCU is parsed as far as the last
// component's DC difference, so that each component's first one can be replaced. All other bits are
// copied.
class Joiner {
 public:
  Joiner(const McuCodes& codes, const std::uint8_t* bytes, std::uint8_t* output)
      : codes_(codes), bytes_(bytes), out_(output) {}

  // `end` is the mark after the run.
  bool append(const Run& run, Mark end) {
    const int last_component = codes_.component_of_block[codes_.block_count - 1];
    std::uint64_t bit = run.bit;
    std::uint64_t kept = bit;  // The first bit that is still to be copied.
    for (int block = 0, replaced = -1; replaced < last_component; ++block) {
      if (block > 0 && !skip_ac(codes_.code(block - 1, false), bit)) return false;
      const Symbol symbol = codes_.code(block, true).read(peek(bytes_, bit));
      if (symbol.bits == 0 || bit + symbol.bits > run.end_bit) return false;
      if (std::cmp_greater(codes_.component_of_block[block], replaced)) {
        ++replaced;
        out_.copy(bytes_, kept, bit);
        const int difference = run.dc[replaced] + symbol.number(peek(bytes_, bit)) - dc_[replaced];
        if (std::abs(difference) >= 1 << kLargestDcSize) return false;
        write_dc(codes_.code(block, true), difference);
        kept = bit + symbol.bits;
      }
      bit += symbol.bits;
    }
    out_.copy(bytes_, kept, run.end_bit);
    dc_ = {end.y, end.cb, end.cr};
    return true;
  }

  std::span<const std::uint8_t> finish() { return out_.finish(); }

 private:
  bool skip_ac(const Code& code, std::uint64_t& bit) const {
    for (int covered = 1; covered < kBlockSize;) {
      const Symbol symbol = code.read(peek(bytes_, bit));
      if (symbol.bits == 0) return false;
      bit += symbol.bits;
      covered += symbol.covers;
    }
    return true;
  }

  void write_dc(const Code& code, int difference) {
    const auto size = static_cast<unsigned>(std::bit_width<unsigned>(std::abs(difference)));
    const auto place =
        static_cast<unsigned>(std::ranges::find(code.symbols, size) - code.symbols.begin());
    unsigned length = 1;
    while (code.first_place[length + 1] <= place) ++length;
    const unsigned number = (difference < 0 ? difference - 1 : difference) & ((1U << size) - 1);
    out_.put((code.first_code[length] + place - code.first_place[length]) << size | number,
             length + size);
  }

  const McuCodes& codes_;
  const std::uint8_t* bytes_;
  BitWriter out_;
  Predictors dc_{};
};

Range mcus_of(std::int64_t begin, std::int64_t size, std::int64_t mcu_pixels) {
  return {static_cast<int>(begin / mcu_pixels),
          static_cast<int>((begin + size + mcu_pixels - 1) / mcu_pixels)};
}

}  // namespace

Region cuttable_region(const Layout& layout, Region wanted) {
  const auto widen = [](std::int64_t& begin, std::int64_t& size, std::int64_t grain,
                        std::int64_t whole) {
    const std::int64_t end = std::min((begin + size + grain - 1) / grain * grain, whole);
    begin = begin / grain * grain;
    size = end - begin;
  };
  widen(wanted.x, wanted.width, Grid(layout).spacing() * layout.mcu_width, layout.width);
  widen(wanted.y, wanted.height, layout.mcu_height, layout.height);
  return wanted;
}

std::optional<JpegCutout> splice(const Layout& layout, const McuCodes& codes,
                                 const CropIndex& index, Region region, BufferPool& pool) {
  const Grid grid(layout);
  const std::vector<Piece> pieces =
      grid.pieces(mcus_of(region.x, region.width, layout.mcu_width),
                  mcus_of(region.y, region.height, layout.mcu_height), grid.columns());
  const std::optional<Excerpt> excerpt = Excerpt::of(layout, index, pieces, pool);
  if (!excerpt) return std::nullopt;
  // A piece can grow by three longer DC codes, and the BitWriter stores 8 bytes at a time.
  constexpr std::int64_t kGrowthBytes = 16;
  const Buffer scratch = pool.take(excerpt->bytes.size + kGrowthBytes * (std::ssize(pieces) + 1));
  Joiner joiner(codes, excerpt->bytes.data(), bytes_of(scratch));
  for (std::size_t piece = 0; piece < pieces.size(); ++piece) {
    if (!joiner.append(excerpt->runs[piece], index[pieces[piece].to])) return std::nullopt;
  }

  const std::span<const std::uint8_t> joined = joiner.finish();
  const std::vector<std::uint8_t> header = layout.write_header(region.width, region.height);
  Buffer file = pool.take(std::ssize(header) + 2 * std::ssize(joined) + 2);
  std::uint8_t* end = stuff(joined, std::ranges::copy(header, bytes_of(file)).out);
  *end++ = 0xff;
  *end++ = 0xd9;
  const std::span<const std::uint8_t> bytes(bytes_of(file), end);
  return JpegCutout{bytes, region, std::move(file)};
}

}  // namespace headrace::jpeg
