#pragma once

#include "gpu/kernels/jpeg_tasks.h"
#include "gpu/kernels/kernels.h"

// The JPEG decoder of the GPU. It gives the CPU's bytes. Each stage is a launch for the whole
// batch:
//
//   Stage    A thread for each   Does
//   tables   entry of a lookup   Finds the symbol that starts with those 10 bits.
//   guess    chunk               Reads the chunk from where it seems to be entered. It is repeated.
//   join     interval            Reads again any chunk whose guess is still wrong, and adds up.
//   marks    chunk               Reads it once more, checks it, and writes the marks in it.
//   huffman  run                 Decodes the coefficients from a mark to the next.
//   idct     block               Makes its samples.
//   colour   column of 8 pixels  Blends the samples, and converts them to RGB.
//
// Guess, join and marks run only for a file that has no crop index yet, and they build it. They
// rest on the fact that a decoder which starts at a wrong bit soon falls into step. In the first
// round of guesses, each chunk takes its first bit for the start of an MCU. In each further round
// it enters where its predecessor left in the round before, unless it has already done just that.
//
// For example, take the chunks 0 to 3, of which only 0 has the right entry. Say that 1 and 3 fall
// into step before their ends, and 2 does not. After the first round, the exits of 0, 1 and 3 are
// right. The second gives 1 and 2 their right entries, but 3 a wrong one. The third mends 3. The
// join compares every entry with the exit before it, so too few rounds cost only time.
namespace headrace::gpu::kernels {

// Reads the symbols of a scan, one at a time.
class SymbolReader {
 public:
  HEADRACE_KERNEL SymbolReader(const JpegTask& task, ScanPlace start)
      : place(start),
        codes_(task.frame.codes),
        lookups_(task.lookups),
        words_(task.words),
        window_(std::uint64_t{word(start.bit / 32)} << 32 | word(start.bit / 32 + 1)) {}

  // The symbol at `place`. Its `bits` are 0 if there is none.
  HEADRACE_KERNEL jpeg::Symbol peek() const {
    const int table = 2 * codes_.pair_of_block[place.block] + (place.covered == 0 ? 0 : 1);
    const jpeg::Symbol symbol = lookups_[(table << kLookupBits) + (next() >> (64 - kLookupBits))];
    return symbol.bits > 0 ? symbol : codes_.code(place.block, place.covered == 0).read(next());
  }

  // The symbol's coefficient. For the first of a block, it adds the difference to `dc`, and returns
  // the sum. The three are named one by one so that they stay in registers.
  HEADRACE_KERNEL std::int16_t coefficient(jpeg::Symbol symbol, jpeg::Predictors& dc) const {
    const std::int16_t number = symbol.number(next());
    if (place.covered > 0) return number;
    const int component = codes_.component_of_block[place.block];
    const auto sum = static_cast<std::int16_t>(
        number + (component == 0 ? +dc[0] : (component == 1 ? +dc[1] : +dc[2])));
    dc = {component == 0 ? sum : dc[0], component == 1 ? sum : dc[1], component == 2 ? sum : dc[2]};
    return sum;
  }

  // Moves past a symbol. Returns whether that ends a block.
  HEADRACE_KERNEL bool pass(jpeg::Symbol symbol) {
    const std::uint32_t before = place.bit / 32;
    place.bit += symbol.bits;
    if (place.bit / 32 != before) window_ = window_ << 32 | word(before + 2);
    place.covered += symbol.covers;
    if (place.covered < jpeg::kBlockSize) return false;
    place.covered = 0;
    place.block = place.block + 1 == codes_.block_count ? 0 : place.block + 1;
    return true;
  }

  ScanPlace place;

 private:
  HEADRACE_KERNEL std::uint32_t word(std::uint32_t index) const {
    const std::uint32_t bytes = words_[index];
    return bytes << 24 | (bytes & 0xff00) << 8 | (bytes >> 8 & 0xff00) | bytes >> 24;
  }
  // At least 33 bits are valid, and no symbol has more than 27.
  HEADRACE_KERNEL std::uint64_t next() const { return window_ << place.bit % 32; }

  const jpeg::McuCodes& codes_;
  const jpeg::Symbol* lookups_;
  const std::uint32_t* words_;
  std::uint64_t window_;  // The word that holds `place.bit`, and the next.
};

HEADRACE_KERNEL void fill_lookup(const JpegTask& task, int entry) {
  if (entry == 0) *task.verdict = {};
  const int table = entry >> kLookupBits;
  if (table >= 2 * task.frame.codes.pair_count) return;
  const jpeg::McuCodes::Pair& pair = task.frame.codes.pairs[table / 2];
  const jpeg::Code& code = table % 2 == 0 ? pair.dc : pair.ac;
  const std::uint64_t bits = static_cast<std::uint64_t>(entry) << (64 - kLookupBits);
  // The index must also hold the bit after the code, which is the sign.
  task.lookups[entry] = code.length_of(bits) < kLookupBits ? code.read(bits) : jpeg::Symbol();
}

HEADRACE_KERNEL std::uint32_t chunk_start(const ScanInterval& interval, int chunk) {
  const std::uint32_t bit = interval.bit + (chunk - interval.first_chunk) * kChunkBits;
  return bit < interval.end_bit ? bit : interval.end_bit;
}

HEADRACE_KERNEL ChunkSummary summarize(const JpegTask& task, ScanPlace entry,
                                       std::uint32_t end_bit) {
  ChunkSummary summary{entry};
  SymbolReader reader(task, entry);
  while (reader.place.bit < end_bit) {
    const jpeg::Symbol symbol = reader.peek();
    // Bits that are no code may only mean a wrong guess, so it goes on a bit later.
    if (symbol.bits > 0) reader.coefficient(symbol, summary.dc);
    summary.blocks += reader.pass(symbol.bits > 0 ? symbol : jpeg::Symbol{1, 1}) ? 1 : 0;
  }
  summary.exit = reader.place;
  return summary;
}

HEADRACE_KERNEL void guess(const JpegTask& task, int chunk, int round) {
  if (chunk >= task.chunk_count) return;
  const ScanInterval interval = task.intervals[task.interval_of_chunk[chunk]];
  ScanPlace entry{chunk_start(interval, chunk)};
  if (round > 0 && chunk > interval.first_chunk)
    entry = task.exits[2 * (chunk - 1) + 1 - round % 2];
  ChunkSummary& summary = task.summaries[chunk];
  if (round == 0 || !(summary.entry == entry))
    summary = summarize(task, entry, chunk_start(interval, chunk + 1));
  task.exits[2 * chunk + round % 2] = summary.exit;
}

HEADRACE_KERNEL void join(const JpegTask& task, int number) {
  if (number >= task.interval_count) return;
  const ScanInterval interval = task.intervals[number];
  ChunkSummary total{.entry = {interval.bit}};
  for (int chunk = interval.first_chunk; chunk < interval.first_chunk + interval.chunk_count;
       ++chunk) {
    ChunkSummary own = task.summaries[chunk];
    if (!(own.entry == total.entry))
      own = summarize(task, total.entry, chunk_start(interval, chunk + 1));
    task.summaries[chunk] = total;
    total.entry = own.exit;
    total.blocks += own.blocks;
    HEADRACE_UNROLL
    for (int component = 0; component < 3; ++component)
      total.dc[component] = static_cast<std::int16_t>(total.dc[component] + own.dc[component]);
  }
}

// Writes the marks that follow the MCUs which end in a chunk. Returns false if it is damaged. It
// takes the same for damage as formats/jpeg/find_marks.cc does.
HEADRACE_KERNEL bool write_marks(const JpegTask& task, int chunk) {
  const int number = task.interval_of_chunk[chunk];
  const ScanInterval interval = task.intervals[number];
  const std::uint32_t end_bit = chunk_start(interval, chunk + 1);
  const ChunkSummary before = task.summaries[chunk];
  jpeg::Predictors dc = before.dc;
  int mcus = before.blocks / task.frame.codes.block_count;
  if (chunk == 0) task.marks[0] = {};
  if (mcus >= interval.mcu_count) return true;
  for (SymbolReader reader(task, before.entry); reader.place.bit < end_bit;) {
    const jpeg::Symbol symbol = reader.peek();
    if (symbol.bits == 0) return false;
    const int value = reader.coefficient(symbol, dc);
    if (value < -jpeg::kDcReach || value >= jpeg::kDcReach) return false;
    if (!reader.pass(symbol) || reader.place.block > 0) continue;
    const FoundMark mark{reader.place.bit, dc};
    const int mcu = interval.first_mcu + ++mcus;
    const int column = mcu % task.mcu_columns;
    if (column % task.mark_spacing == 0)
      task.marks[mcu / task.mcu_columns * task.mark_columns + column / task.mark_spacing] = mark;
    if (mcus < interval.mcu_count) continue;
    const bool is_last = number + 1 == task.interval_count;
    if (!is_last) task.marks[task.first_restart_mark + number] = mark;
    return mark.bit <= interval.end_bit && (is_last || mark.bit + 8 > interval.end_bit);
  }
  return end_bit < interval.end_bit;
}

HEADRACE_KERNEL bool decode_run(const JpegTask& task, int number) {
  jpeg::Run run = task.runs[number];
  if (task.chunk_count > 0 && task.mark_of_run[number] >= 0) {
    const FoundMark mark = task.marks[task.mark_of_run[number]];
    run.bit = mark.bit;
    run.dc = mark.dc;
  }
  CoefficientBlock* block = task.blocks + run.first_block;
  CoefficientBlock* const end = block + run.block_count;
  for (CoefficientBlock* cleared = block; cleared != end; ++cleared) *cleared = {};
  // One flat loop, so that the threads of a warp need not end their blocks together.
  SymbolReader reader(task, {run.bit});
  while (block != end && reader.place.bit < run.end_bit) {
    const jpeg::Symbol symbol = reader.peek();
    if (symbol.bits == 0) return false;
    block->slots[task.slot_by_covered[reader.place.covered + symbol.covers]] =
        reader.coefficient(symbol, run.dc);
    if (reader.pass(symbol)) ++block;
  }
  return block == end && reader.place.bit <= run.end_bit;
}

HEADRACE_KERNEL void transform_block(const JpegTask& task, int index) {
  int component = 0;
  for (; component < task.frame.component_count; ++component) {
    if (index < task.window.block_count(component)) break;
    index -= task.window.block_count(component);
  }
  if (component == task.frame.component_count) return;
  const jpeg::Range columns = task.window.x.blocks[component];
  const int column = index % columns.size();
  const int row = index / columns.size();
  const CoefficientBlock block = task.blocks[task.window.block_index(
      task.frame, component, columns.begin + column, task.window.y.blocks[component].begin + row)];
  auto* samples = reinterpret_cast<std::uint64_t*>(task.planes[component]) +
                  std::int64_t{8} * row * columns.size() + column;
  const auto store_row = [&](int y, std::uint64_t bytes) {
    samples[std::int64_t{y} * columns.size()] = bytes;
  };
  if (!jpeg::idct(block.slots.data(), task.frame.quantizers[component], store_row))
    task.verdict->has_failed = 1;
}

// One component's values down a column of pixels.
class ColumnSampler {
 public:
  HEADRACE_KERNEL ColumnSampler(const JpegTask& task, int component, int x)
      : grid_(task.frame.grids[component]),
        plane_(task.planes[component]),
        row_bytes_(8 * task.window.x.blocks[component].size()),
        top_(8 * task.window.y.blocks[component].begin),
        x_(x),
        near_(grid_.x.near(x) - 8 * task.window.x.blocks[component].begin),
        far_(grid_.x.far(x) - 8 * task.window.x.blocks[component].begin) {}

  HEADRACE_KERNEL int at(int y) const {
    const std::uint8_t* near = plane_ + std::int64_t{grid_.y.near(y) - top_} * row_bytes_;
    if (!grid_.x.blends && !grid_.y.blends) return near[near_];
    const std::uint8_t* far = plane_ + std::int64_t{grid_.y.far(y) - top_} * row_bytes_;
    const int sum =
        jpeg::blend(jpeg::blend(near[near_], far[near_]), jpeg::blend(near[far_], far[far_]));
    return (sum + grid_.bias(x_, y)) >> 4;
  }

 private:
  jpeg::ComponentGrid grid_;
  const std::uint8_t* plane_;
  int row_bytes_;
  int top_;
  int x_;
  int near_;
  int far_;
};

HEADRACE_KERNEL void colour_column(const JpegTask& task, int index) {
  const jpeg::Range columns = task.window.x.pixels;
  const jpeg::Range rows = task.window.y.pixels;
  const int column = index % columns.size();
  const int top = index / columns.size() * kColourRows;
  const bool is_grey = task.frame.component_count == 1;
  const ColumnSampler luma(task, 0, columns.begin + column);
  const ColumnSampler cb(task, is_grey ? 0 : 1, columns.begin + column);
  const ColumnSampler cr(task, is_grey ? 0 : 2, columns.begin + column);
  std::uint8_t* const pixels = task.pixels;
  for (int row = top; row < top + kColourRows && row < rows.size(); ++row) {
    const int y = rows.begin + row;
    const auto rgb = jpeg::to_rgb(luma.at(y), is_grey ? 128 : cb.at(y), is_grey ? 128 : cr.at(y));
    std::uint8_t* pixel = pixels + 3 * (std::int64_t{row} * columns.size() + column);
    HEADRACE_UNROLL
    for (int channel = 0; channel < 3; ++channel) pixel[channel] = rgb[channel];
  }
}

template <Kernel Which>
HEADRACE_KERNEL void run_jpeg_thread(const Launch& launch, std::int64_t block, int thread) {
  const JpegShare share = static_cast<const JpegShare*>(launch.tasks)[launch.task_of_block[block]];
  const JpegTask& task = *share.task;
  const auto index = static_cast<int>((block - share.first_block) * kBlockThreads + thread);
  if constexpr (Which == Kernel::jpeg_tables) fill_lookup(task, index);
  if constexpr (Which == Kernel::jpeg_guess) guess(task, index, launch.round);
  if constexpr (Which == Kernel::jpeg_join) join(task, index);
  if constexpr (Which == Kernel::jpeg_marks) {
    if (index < task.chunk_count && !write_marks(task, index)) task.verdict->is_damaged = 1;
  }
  if constexpr (Which == Kernel::jpeg_huffman) {
    if (index < task.run_count && task.verdict->is_damaged == 0 && !decode_run(task, index))
      task.verdict->has_failed = 1;
  }
  if constexpr (Which == Kernel::jpeg_idct) transform_block(task, index);
  if constexpr (Which == Kernel::jpeg_colour) colour_column(task, index);
}

// Like `visit_kernel`, for the kernels in this file.
template <typename Visitor>
void visit_jpeg_kernel(Kernel kernel, const Visitor& visitor) {
  visit_kernel<Kernel::jpeg_tables, Kernel::jpeg_colour>(kernel, visitor);
}

}  // namespace headrace::gpu::kernels
