// No symbol can be read before the length of the previous one is known, so a processor that follows
// one stream mostly waits. A lane is such a stream, and one loop moves several lanes in turn, which
// the processor overlaps. That pays only if the loop has no branch that depends on the data, so all
// decisions are looked up.
//
// A lane's `place` is 128 times its block's number in the MCU, plus the coefficients covered so
// far. The place says which table reads the next bits. That gives a step: one symbol, or two if
// both fit the table's 10 bits. The step's `covers` is added to the place, which then says where
// the number goes and whether the block has ended.
//
// For example, a lane is at place 128 + 5, so it has read 5 coefficients of the second block. The
// next bits hold "one zero, then -1" and an end of block. Their step has the lead -1, with a
// `lead_covers` of 2 and a `covers` of 66. So -1 goes to the slot of place 135, and the 0 of the
// end to that of place 199, which is the last slot. That place has 71 covered, so it moves the
// output on by a block, and settles to place 256, whose table is that of the third block's DC
// difference.

#include "kernels/jpeg/lanes.h"

#include <utility>

namespace headrace::jpeg {
namespace {

constexpr int kTableBits = 10;
constexpr int kTableSize = 1 << kTableBits;
constexpr int kPlacesInBlock = 2 * kBlockSize;
constexpr int kPlaces = kMostBlocksInMcu * kPlacesInBlock;
// One `peek` serves this many steps, so a step in a table has at most a third of its bits.
constexpr int kStepsInRound = 3;
constexpr int kLongestStep = 57 / kStepsInRound;
// A step's first symbol must not end the block. So it covers few coefficients, and near the end of
// a block a table of single symbols takes over.
constexpr int kMostLeadCovers = 8;
// More lanes than these no longer fit the registers of x86-64.
constexpr int kStoringLanes = 3;
constexpr int kTracingLanes = 4;

// It has no initializers, so that the tables are not cleared before they are filled.
struct alignas(8) Step {
  std::uint8_t bits;  // 0 if the code is too long for the table.
  std::uint8_t covers;
  // With one symbol this equals `covers`, so that the number overwrites the lead.
  std::uint8_t lead_covers;
  std::uint8_t shift;  // 64 - bits.
  std::uint16_t offset;
  std::int16_t lead;  // The number of the first of two symbols.
};

Step step_of(Symbol symbol) {
  const auto shift = static_cast<std::uint8_t>(-symbol.bits & 63);
  return {symbol.bits, symbol.covers, symbol.covers, shift, symbol.offset, 0};
}

// `lead_bits` are the bits of `lead` in the file.
Step step_of(Symbol lead, unsigned lead_bits, Symbol last) {
  Step step = step_of({static_cast<std::uint8_t>(lead.bits + last.bits),
                       static_cast<std::uint8_t>(lead.covers + last.covers),
                       static_cast<std::uint16_t>(last.offset - (lead_bits << last.bits))});
  step.lead_covers = lead.covers;
  step.lead = static_cast<std::int16_t>(lead_bits + lead.offset);
  return step;
}

// Calls `visit(symbol, first, count)` for each symbol whose code and sign fit `index_bits`, with
// the entries that start with them in a table of that many bits.
template <typename Visit>
void for_short_symbols(const Code& code, int index_bits, const Visit& visit) {
  for (int length = 1; length < index_bits; ++length) {
    const int spare = index_bits - length - 1;
    const unsigned first = 2 * code.first_code[length];
    for (unsigned bits = first; bits < first + 2 * code.count(length); ++bits) {
      const Symbol symbol = code.symbol(bits / 2, length, bits % 2 == 0);
      if (symbol.bits > 0) visit(symbol, bits << spare, 1U << spare);
    }
  }
}

void fill_singles(const Code& code, Step* table) {
  std::fill_n(table, kTableSize, Step{});
  for_short_symbols(code, kTableBits, [&](Symbol symbol, unsigned first, unsigned count) {
    if (symbol.bits <= kLongestStep) std::fill_n(table + first, count, step_of(symbol));
  });
}

// Adds a second symbol to those steps of a table of singles that leave room for one.
void add_seconds(const Code& second, Step* table) {
  for (int index = 0; index < kTableSize;) {
    const Symbol lead{table[index].bits, table[index].covers, table[index].offset};
    const int rest = kTableBits - lead.bits;
    if (lead.bits == 0 || rest < 2 || lead.covers > kMostLeadCovers) {
      ++index;
      continue;
    }
    for_short_symbols(second, rest, [&](Symbol last, unsigned first, unsigned count) {
      if (lead.bits + last.bits <= kLongestStep)
        std::fill_n(table + index + first, count, step_of(lead, index >> rest, last));
    });
    index += 1 << rest;
  }
}

}  // namespace

struct LaneDecoder::Tables {
  enum Kind : std::uint8_t { dc_and_ac, two_ac, one_ac, kinds };

  explicit Tables(const McuCodes& mcu) : codes(mcu) {
    for (int pair = 0; pair < codes.pair_count; ++pair) {
      const auto& [dc, ac] = codes.pairs[pair];
      fill_singles(dc, &steps[start_of(pair, dc_and_ac)]);
      add_seconds(ac, &steps[start_of(pair, dc_and_ac)]);
      fill_singles(ac, &steps[start_of(pair, one_ac)]);
      std::copy_n(&steps[start_of(pair, one_ac)], kTableSize, &steps[start_of(pair, two_ac)]);
      add_seconds(ac, &steps[start_of(pair, two_ac)]);
    }
    for (int block = 0; block < codes.block_count; ++block) add_places(block);
  }

  static std::uint32_t start_of(int pair, Kind kind) { return (pair * kinds + kind) * kTableSize; }

  void add_places(int block) {
    const int first = block * kPlacesInBlock;
    const int pair = codes.pair_of_block[block];
    const int next = (block + 1) % codes.block_count;
    std::ranges::copy(kSlotByCovered, &slot[first]);
    for (int covered = 0; covered < kBlockSize; ++covered) {
      const int place = first + covered;
      table[place] = start_of(pair, covered + kMostLeadCovers < kBlockSize ? two_ac : one_ac);
      settled[place] = place;
      ended[place] = 0;
    }
    table[first] = start_of(pair, dc_and_ac);
    std::fill_n(&table[first + kBlockSize], kBlockSize,
                start_of(codes.pair_of_block[next], dc_and_ac));
    std::fill_n(&settled[first + kBlockSize], kBlockSize, next * kPlacesInBlock);
    std::fill_n(&ended[first + kBlockSize], kBlockSize, 1);
  }

  const Step& look_up(std::uint64_t place, std::uint64_t next) const {
    return steps[table[place] + (next >> (64 - kTableBits))];
  }

  // For the codes that are too long for the tables, which are about 1 in 200.
  [[gnu::noinline]] Step search(std::uint64_t place, std::uint64_t next) const {
    const int at = settled[place];
    return step_of(codes.code(at / kPlacesInBlock, at % kPlacesInBlock == 0).read(next));
  }

  Step read(std::uint64_t place, std::uint64_t next) const {
    const Step& step = look_up(place, next);
    return step.bits > 0 ? step : search(place, next);
  }

  std::array<Step, std::size_t{3} * kinds * kTableSize> steps;
  // The rest are indexed by place.
  std::array<std::uint32_t, kPlaces> table;    // Where in `steps` the next step's table starts.
  std::array<std::uint16_t, kPlaces> settled;  // The next block's start if this one has ended.
  std::array<std::uint8_t, kPlaces> slot;
  std::array<std::uint8_t, kPlaces> ended;
  const McuCodes& codes;
};

namespace {

using Tables = LaneDecoder::Tables;

// A lane with an `Out` of int16 stores coefficients, and one of uint32 stores the ends of blocks.
template <typename Out>
struct Lane {
  static constexpr bool kStoresCoefficients = std::is_same_v<Out, std::int16_t>;

  // A lane that meets no code stops with this as its `end_bit`.
  static constexpr std::uint64_t kDamaged = 0;

  bool has_stopped() const { return bit >= end_bit || out >= out_end; }

  std::uint64_t bit = 0;
  std::uint64_t end_bit = 0;
  Out* out = nullptr;
  Out* out_end = nullptr;
  std::uint64_t place = 0;
  std::size_t job = 0;
};

// Returns true if the loop must stop at once. `next` holds the bits from `lane.bit` on. `home` is
// the lane in memory, of which `lane` is a copy that stays in registers.
template <typename Out>
[[gnu::always_inline]] inline bool take_step(const Tables& tables, const std::uint8_t* bytes,
                                             Lane<Out>& lane, Lane<Out>& home,
                                             std::uint64_t& next) {
  const Step* step = &tables.look_up(lane.place, next);
  std::uint64_t bits = next;
  std::uint64_t length = step->bits;
  Step searched;
  if (length == 0) [[unlikely]] {
    bits = peek(bytes, lane.bit);
    searched = tables.search(lane.place, bits);
    step = &searched;
    length = step->bits;
    if (length == 0) {
      home.end_bit = Lane<Out>::kDamaged;
      return true;
    }
    next = peek(bytes, lane.bit + length);
  } else {
    next <<= length;
  }
  lane.bit += length;
  const std::uint64_t before = tables.settled[lane.place];
  lane.place = before + step->covers;
  if constexpr (Lane<Out>::kStoresCoefficients) {
    const auto number = static_cast<std::int16_t>((bits >> step->shift) + step->offset);
    lane.out[tables.slot[before + step->lead_covers]] = step->lead;
    lane.out[tables.slot[lane.place]] = number;
    lane.out += std::size_t{tables.ended[lane.place]} * kBlockSize;
    return lane.out == home.out_end;
  } else {
    *lane.out = lane.bit;  // The block's last step overwrites those before.
    lane.out += tables.ended[lane.place];
    return false;
  }
}

// Moves the lanes until one of them has stopped. The folds unroll the loops over the lanes.
template <typename Out, std::size_t... Index>
[[gnu::always_inline]] inline void run_together(const Tables& tables, const std::uint8_t* bytes,
                                                Lane<Out>* homes, std::index_sequence<Index...>) {
  static_assert(kStepsInRound == 3);
  std::array lanes = {homes[Index]...};
  while (((lanes[Index].bit < homes[Index].end_bit) && ...) &&
         (Lane<Out>::kStoresCoefficients || ((lanes[Index].out < homes[Index].out_end) && ...))) {
    std::array next = {peek(bytes, lanes[Index].bit)...};
    if ((take_step(tables, bytes, lanes[Index], homes[Index], next[Index]) || ...) ||
        (take_step(tables, bytes, lanes[Index], homes[Index], next[Index]) || ...) ||
        (take_step(tables, bytes, lanes[Index], homes[Index], next[Index]) || ...)) {
      break;
    }
  }
  ((homes[Index].bit = lanes[Index].bit), ...);
  ((homes[Index].out = lanes[Index].out), ...);
  ((homes[Index].place = lanes[Index].place), ...);
}

#ifdef __x86_64__
template <int Count, typename Out>
[[gnu::target("bmi,bmi2,movbe")]] void run_with_bmi2(const Tables& tables,
                                                     const std::uint8_t* bytes, Lane<Out>* lanes) {
  run_together(tables, bytes, lanes, std::make_index_sequence<Count>());
}
#endif

// Runs the first `count` lanes, which are at most `Most`. It picks the version for this processor
// by hand. `target_clones` would crash a fuzzer, since its resolver runs before the instrumentation
// is set up.
template <int Most, typename Out>
void run_some(const Tables& tables, const std::uint8_t* bytes, Lane<Out>* lanes, int count) {
  if constexpr (Most > 1) {
    if (count < Most) return run_some<Most - 1>(tables, bytes, lanes, count);
  }
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi2")) return run_with_bmi2<Most>(tables, bytes, lanes);
#endif
  run_together(tables, bytes, lanes, std::make_index_sequence<Most>());
}

// Works through `job_count` jobs, each in the first lane that is free. `start(job)` gives its lane.
// `finish(lane)` is called when that has stopped, and returns false if it has set it going again.
template <int Most, typename Start, typename Finish>
void run_jobs(const Tables& tables, const std::uint8_t* bytes, std::size_t job_count,
              const Start& start, const Finish& finish) {
  std::array<decltype(start(0)), Most> lanes;
  int count = 0;
  for (std::size_t job = 0; job < job_count || count > 0;) {
    while (count < Most && job < job_count) lanes[count++] = start(job++);
    run_some<Most>(tables, bytes, lanes.data(), count);
    for (int index = count - 1; index >= 0; --index) {
      if (lanes[index].has_stopped() && finish(lanes[index])) lanes[index] = lanes[--count];
    }
  }
}

// The lanes leave the DC differences in the blocks.
void sum_dc(const McuCodes& codes, const Run& run, std::int16_t* mcus) {
  for (int first = 0, end = 0; first < codes.block_count; first = end) {
    const std::uint8_t component = codes.component_of_block[first];
    while (end < codes.block_count && codes.component_of_block[end] == component) ++end;
    std::int16_t dc = run.dc[component];
    for (std::size_t mcu = 0; mcu < run.block_count; mcu += codes.block_count) {
      for (std::size_t block = mcu + first; block < mcu + end; ++block)
        mcus[block * kBlockSize] = dc = static_cast<std::int16_t>(dc + mcus[block * kBlockSize]);
    }
  }
}

}  // namespace

LaneDecoder::LaneDecoder(const McuCodes& codes) : tables_(std::make_unique<Tables>(codes)) {}
LaneDecoder::~LaneDecoder() = default;

bool LaneDecoder::decode(const std::uint8_t* bytes, std::span<const Run> runs,
                         std::int16_t* blocks) const {
  bool is_whole = true;
  const auto blocks_of = [&](std::size_t job) {
    return blocks + std::size_t{runs[job].first_block - runs.front().first_block} * kBlockSize;
  };
  const auto start = [&](std::size_t job) {
    const Run& run = runs[job];
    std::int16_t* out = blocks_of(job);
    return Lane<std::int16_t>{
        run.bit, run.end_bit, out, out + std::size_t{run.block_count} * kBlockSize, 0, job};
  };
  run_jobs<kStoringLanes>(*tables_, bytes, runs.size(), start, [&](const auto& lane) {
    is_whole = is_whole && lane.out == lane.out_end && lane.bit <= lane.end_bit;
    sum_dc(tables_->codes, runs[lane.job], blocks_of(lane.job));
    return true;
  });
  return is_whole;
}

void LaneDecoder::trace(const std::uint8_t* bytes, std::span<Stretch> stretches) const {
  using Tracer = Lane<std::uint32_t>;
  const auto start = [&](std::size_t job) {
    // The room is checked only between rounds, and each step may write one more entry.
    const auto& [bit, end_bit, ends] = stretches[job];
    const std::size_t room = ends.size() - std::min<std::size_t>(ends.size(), kStepsInRound);
    return Tracer{bit, end_bit, ends.data(), ends.data() + room, 0, job};
  };
  run_jobs<kTracingLanes>(*tables_, bytes, stretches.size(), start, [&](Tracer& lane) {
    Stretch& stretch = stretches[lane.job];
    // The padding before a marker is no code either, but says nothing against the guess.
    if (lane.end_bit == Tracer::kDamaged && lane.bit + Code::kLongest < stretch.end_bit) {
      stretch.bit = lane.bit + 1;
      lane = start(lane.job);
      return false;
    }
    stretch.block_ends = stretch.block_ends.first(lane.out - stretch.block_ends.data());
    return true;
  });
}

bool LaneDecoder::trace_mcu(const std::uint8_t* bytes, std::uint32_t bit,
                            std::uint32_t* block_ends) const {
  std::uint64_t place = 0;
  for (int block = 0; block < tables_->codes.block_count; block += tables_->ended[place]) {
    const Step step = tables_->read(place, peek(bytes, bit));
    if (step.bits == 0) return false;
    block_ends[block] = bit += step.bits;
    place = tables_->settled[place] + step.covers;
  }
  return true;
}

bool LaneDecoder::add_dc(const std::uint8_t* bytes, std::uint32_t bit,
                         const std::uint32_t* block_ends, Predictors& dc) const {
  unsigned reach = 0;
  for (int block = 0; block < tables_->codes.block_count; bit = block_ends[block++]) {
    const std::uint64_t next = peek(bytes, bit);
    const Step step = tables_->read(std::uint64_t{kPlacesInBlock} * block, next);
    // The difference is the lead of a step with two symbols. With one, the lead is 0.
    const auto number = static_cast<std::int16_t>((next >> step.shift) + step.offset);
    std::int16_t& sum = dc[tables_->codes.component_of_block[block]];
    sum = static_cast<std::int16_t>(sum + step.lead + number * (step.covers == 1 ? 1 : 0));
    reach |= sum + kDcReach;
  }
  return reach < 2 * kDcReach;
}

}  // namespace headrace::jpeg
