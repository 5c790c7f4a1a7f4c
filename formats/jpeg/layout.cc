#include "formats/jpeg/layout.h"

#include <cstdio>  // jpeglib.h needs it first.

#include <jpeglib.h>

#include <algorithm>
#include <numeric>

namespace headrace::jpeg {
namespace {

// A mark holds a bit's place in a uint32, which reaches 512 MiB.
constexpr std::size_t kLargestScanBytes = 500 << 20;

std::optional<HuffmanTable> read_table(const JHUFF_TBL& stored, bool is_dc) {
  HuffmanTable table;
  std::copy_n(stored.bits + 1, 16, table.counts.begin());
  const int count = std::reduce(table.counts.begin(), table.counts.end(), 0);
  if (count > (is_dc ? 16 : 256)) return std::nullopt;
  table.symbols.assign(stored.huffval, stored.huffval + count);
  table.own_count = count;
  if (is_dc && std::ranges::any_of(table.symbols, [](int size) { return size > 15; }))
    return std::nullopt;
  // Adds the DC sizes that the table lacks, as codes of 16 bits. Codes are assigned in order of
  // length, so adding to the longest changes no other.
  for (int size = 0; is_dc && size <= kLargestDcSize; ++size) {
    if (std::ranges::count(table.symbols, size) > 0) continue;
    table.symbols.push_back(size);
    ++table.counts.back();
  }
  int taken = 0;
  for (int length = 1; length <= 16; ++length) taken += table.counts[length - 1] << (16 - length);
  if (taken >= 1 << 16) return std::nullopt;  // No code may be all ones.
  return table;
}

// Renumbers the file's table slots in order of first use, so that those in use become 0, 1 and 2.
std::size_t place_of(int slot, std::vector<int>& slots) {
  if (std::ranges::count(slots, slot) == 0) slots.push_back(slot);
  return std::ranges::find(slots, slot) - slots.begin();
}

bool read_tables(std::span<JHUFF_TBL* const> stored, const std::vector<int>& slots, bool is_dc,
                 std::vector<HuffmanTable>& tables) {
  for (const int slot : slots) {
    if (slot >= std::ssize(stored) || stored[slot] == nullptr) return false;
    std::optional<HuffmanTable> table = read_table(*stored[slot], is_dc);
    if (!table) return false;
    tables.push_back(std::move(*table));
  }
  return true;
}

Code code_of(const HuffmanTable& table, bool is_dc) {
  Code code{.readable_count = static_cast<std::uint16_t>(table.own_count), .is_dc = is_dc};
  std::ranges::copy(table.symbols, code.symbols.begin());
  for (int length = 1; length <= Code::kLongest; ++length) {
    const unsigned end = code.first_code[length] + table.counts[length - 1];
    code.ends[length - 1] = end << (Code::kLongest - length);
    code.first_code[length + 1] = end << 1;
    code.first_place[length + 1] = code.first_place[length] + table.counts[length - 1];
  }
  return code;
}

Quantizer quantizer_of(const std::array<std::uint16_t, kBlockSize>& factors) {
  Quantizer quantizer;
  for (int place = 0; place < kBlockSize; ++place) {
    quantizer.factors[slot_of(place)] = static_cast<std::int16_t>(factors[place]);
    quantizer.limits[slot_of(place)] = INT16_MAX / std::max<int>(factors[place], 1);
  }
  return quantizer;
}

ComponentGrid grid_of(const Layout& layout, const Component& component, int first_block) {
  const auto axis = [](int blocks, std::int64_t mcu_pixels, std::int64_t pixels) {
    const auto step = static_cast<int>(mcu_pixels / 8 / blocks);
    return SampleAxis{blocks, step, static_cast<int>((pixels + step - 1) / step)};
  };
  ComponentGrid grid{axis(component.columns, layout.mcu_width, layout.width),
                     axis(component.rows, layout.mcu_height, layout.height), first_block};
  // These are the cases in which libjpeg-turbo blends. In all others it repeats samples.
  grid.x.blends = grid.x.step == 2 && grid.y.step <= 2 && grid.x.count > 2;
  grid.y.blends = grid.y.step == 2 && (grid.x.step == 1 || grid.x.blends);
  return grid;
}

// A lossless file has no blocks. Release 3 of libjpeg-turbo reads those, and says so only here.
bool has_blocks(const jpeg_decompress_struct& header) {
#if JPEG_LIB_VERSION >= 70
  return header.min_DCT_h_scaled_size == DCTSIZE;
#else
  return header.min_DCT_scaled_size == DCTSIZE;
#endif
}

class HeaderWriter {
 public:
  template <typename... Numbers>
  void put(Numbers... numbers) {
    (bytes.push_back(static_cast<std::uint8_t>(numbers)), ...);
  }

  template <typename Body>
  void segment(int marker, const Body& body) {
    put(0xff, marker, 0, 0);
    const std::size_t start = bytes.size() - 2;
    body();
    bytes[start] = (bytes.size() - start) >> 8;
    bytes[start + 1] = bytes.size() - start;
  }

  void put_tables(const std::vector<HuffmanTable>& tables, int first_id) {
    for (const HuffmanTable& table : tables) {
      segment(0xc4, [&] {
        put(first_id++);
        bytes.insert(bytes.end(), table.counts.begin(), table.counts.end());
        bytes.insert(bytes.end(), table.symbols.begin(), table.symbols.end());
      });
    }
  }

  std::vector<std::uint8_t> bytes;
};

}  // namespace

std::optional<Layout> Layout::of(const jpeg_decompress_struct& header) {
  const bool is_grey = header.jpeg_color_space == JCS_GRAYSCALE;
  if (header.progressive_mode != 0 || header.arith_code != 0 || !has_blocks(header) ||
      (!is_grey && header.jpeg_color_space != JCS_YCbCr) ||
      header.comps_in_scan != header.num_components ||
      header.src->bytes_in_buffer > kLargestScanBytes) {
    return std::nullopt;
  }
  Layout layout{.width = header.image_width,
                .height = header.image_height,
                .restart_interval = header.restart_interval,
                .scan = {header.src->next_input_byte, header.src->bytes_in_buffer}};
  std::vector<int> dc_slots;
  std::vector<int> ac_slots;
  std::vector<int> quantizer_slots;
  for (int index = 0; index < header.num_components; ++index) {
    const jpeg_component_info& stored = header.comp_info[index];
    if (header.cur_comp_info[index] != &stored ||
        header.max_h_samp_factor % stored.h_samp_factor != 0 ||
        header.max_v_samp_factor % stored.v_samp_factor != 0) {
      return std::nullopt;
    }
    // A lone component has one block per MCU, whatever its factors say.
    const Component component{
        is_grey ? 1 : stored.h_samp_factor, is_grey ? 1 : stored.v_samp_factor,
        place_of(stored.dc_tbl_no, dc_slots), place_of(stored.ac_tbl_no, ac_slots),
        place_of(stored.quant_tbl_no, quantizer_slots)};
    layout.mcu_width = std::max<std::int64_t>(layout.mcu_width, 8L * component.columns);
    layout.mcu_height = std::max<std::int64_t>(layout.mcu_height, 8L * component.rows);
    layout.components.push_back(component);
  }
  for (const int slot : quantizer_slots) {
    if (slot >= NUM_QUANT_TBLS || header.quant_tbl_ptrs[slot] == nullptr) return std::nullopt;
    layout.quantizers.push_back(std::to_array(header.quant_tbl_ptrs[slot]->quantval));
  }
  if (layout.blocks_in_mcu() > kMostBlocksInMcu ||
      !read_tables(header.dc_huff_tbl_ptrs, dc_slots, true, layout.dc_tables) ||
      !read_tables(header.ac_huff_tbl_ptrs, ac_slots, false, layout.ac_tables)) {
    return std::nullopt;
  }
  return layout;
}

std::int64_t Layout::blocks_in_mcu() const {
  int blocks = 0;
  for (const Component& component : components) blocks += component.columns * component.rows;
  return blocks;
}

Frame Layout::frame() const {
  Frame frame{.component_count = static_cast<int>(components.size())};
  McuCodes& codes = frame.codes;
  std::vector<int> pairs;
  for (int index = 0; index < frame.component_count; ++index) {
    const Component& component = components[index];
    frame.grids[index] = grid_of(*this, component, codes.block_count);
    frame.quantizers[index] = quantizer_of(quantizers[component.quantizer]);
    const std::size_t pair =
        place_of(static_cast<int>(component.dc * ac_tables.size() + component.ac), pairs);
    codes.pairs[pair] = {code_of(dc_tables[component.dc], true),
                         code_of(ac_tables[component.ac], false)};
    for (int block = 0; block < component.columns * component.rows; ++block, ++codes.block_count) {
      codes.component_of_block[codes.block_count] = index;
      codes.pair_of_block[codes.block_count] = pair;
    }
  }
  codes.pair_count = static_cast<int>(pairs.size());
  return frame;
}

std::vector<std::uint8_t> Layout::write_header(std::int64_t new_width,
                                               std::int64_t new_height) const {
  HeaderWriter out;
  out.bytes.reserve(1024);
  out.put(0xff, 0xd8);
  out.segment(0xe0, [&] { out.put('J', 'F', 'I', 'F', 0, 1, 1, 0, 0, 1, 0, 1, 0, 0); });
  bool is_baseline = dc_tables.size() <= 2 && ac_tables.size() <= 2;
  for (std::size_t id = 0; id < quantizers.size(); ++id) {
    const bool is_wide = std::ranges::max(quantizers[id]) > 255;
    is_baseline = is_baseline && !is_wide;
    out.segment(0xdb, [&] {
      out.put(is_wide ? 0x10 + id : id);
      for (const std::uint8_t place : kZigzag) {
        if (is_wide) out.put(quantizers[id][place] >> 8);
        out.put(quantizers[id][place]);
      }
    });
  }
  out.segment(is_baseline ? 0xc0 : 0xc1, [&] {
    out.put(8, new_height >> 8, new_height, new_width >> 8, new_width, components.size());
    for (int id = 1; const Component& component : components)
      out.put(id++, component.columns << 4 | component.rows, component.quantizer);
  });
  out.put_tables(dc_tables, 0x00);
  out.put_tables(ac_tables, 0x10);
  out.segment(0xda, [&] {
    out.put(components.size());
    for (int id = 1; const Component& component : components)
      out.put(id++, component.dc << 4 | component.ac);
    out.put(0, 63, 0);
  });
  return std::move(out.bytes);
}

}  // namespace headrace::jpeg
