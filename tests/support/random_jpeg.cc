#include "tests/support/random_jpeg.h"

#include <cstdio>  // jpeglib.h needs it first.

#include <jpeglib.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <span>

#include "core/file.h"
#include "formats/image/image_encoder.h"
#include "tools/demo/synthetic_image.h"

namespace headrace::test {
namespace {

int below(RandomStream& random, int count) { return static_cast<int>(random.below(count)); }

// Noise has full blocks and long codes. A blank area has blocks of a few bits, in which a guess
// never falls into step.
Tensor random_content(RandomStream& random, int width, int height, int channels) {
  Tensor image = synthetic_image(random.bits(), width, height, channels);
  const std::span values = image.mutable_values<std::uint8_t>();
  for (int patches = below(random, 3); patches > 0; --patches) {
    const std::int64_t first = random.below(std::ssize(values));
    const int kind = below(random, 3);
    auto state = static_cast<std::uint32_t>(random.bits());
    for (std::uint8_t& value : values.subspan(first, random.below(std::ssize(values) - first))) {
      if (kind > 0) state = state * 1664525 + 1013904223;
      value = kind == 2 ? (state >> 31) * 255 : state >> 24;
    }
  }
  return image;
}

void draw_sampling(RandomStream& random, std::span<jpeg_component_info> components) {
  const bool is_usual = below(random, 2) == 0;
  while (true) {
    int blocks = 0;
    for (jpeg_component_info& component : components) {
      const int most = is_usual ? (&component == components.data() ? 2 : 1) : 4;
      component.h_samp_factor = 1 + below(random, most);
      component.v_samp_factor = 1 + below(random, most);
      blocks += component.h_samp_factor * component.v_samp_factor;
    }
    const auto divides_largest = [&](int jpeg_component_info::*factor) {
      const int largest = std::ranges::max(components, {}, factor).*factor;
      return std::ranges::all_of(components, [&](auto& one) { return largest % one.*factor == 0; });
    };
    if (blocks <= C_MAX_BLOCKS_IN_MCU && divides_largest(&jpeg_component_info::h_samp_factor) &&
        divides_largest(&jpeg_component_info::v_samp_factor)) {
      return;
    }
  }
}

// Gives the codes to other symbols, so that common ones get long codes too.
void shuffle_symbols(RandomStream& random, JHUFF_TBL& table) {
  for (int count = std::reduce(table.bits + 1, table.bits + 17, 0); count > 1; --count)
    std::swap(table.huffval[count - 1], table.huffval[below(random, count)]);
}

void draw_tables(RandomStream& random, jpeg_compress_struct& info) {
  jpeg_set_quality(&info, below(random, 3) == 0 ? 100 : 5 + below(random, 95), below(random, 2));
  info.quant_tbl_ptrs[2] = jpeg_alloc_quant_table(reinterpret_cast<j_common_ptr>(&info));
  for (auto& factor : info.quant_tbl_ptrs[2]->quantval) factor = 1 + below(random, 40);
  const int kind = below(random, 3);
  info.optimize_coding = kind == 0 ? TRUE : FALSE;
  for (int slot = 0; kind == 1 && slot < 2; ++slot) {
    shuffle_symbols(random, *info.dc_huff_tbl_ptrs[slot]);
    shuffle_symbols(random, *info.ac_huff_tbl_ptrs[slot]);
  }
  if (below(random, 3) > 0) return;
  for (jpeg_component_info& component : std::span(info.comp_info, info.num_components)) {
    component.dc_tbl_no = below(random, 2);
    component.ac_tbl_no = below(random, 2);
    component.quant_tbl_no = below(random, 3);
  }
}

}  // namespace

std::string random_baseline_jpeg(RandomStream& random, int longest) {
  const auto side = [&] { return 1 + below(random, below(random, 8) == 0 ? 8 : longest); };
  const int width = side();
  const int height = side();
  const int channels = below(random, 6) == 0 ? 1 : 3;
  Tensor image = random_content(random, width, height, channels);

  jpeg_error_mgr errors{};
  jpeg_compress_struct info{};
  info.err = jpeg_std_error(&errors);
  errors.emit_message = [](j_common_ptr, int) {};  // It warns of coarse quantizers.
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_width = width;
  info.image_height = height;
  info.input_components = channels;
  info.in_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&info);
  draw_sampling(random, {info.comp_info, static_cast<std::size_t>(channels)});
  draw_tables(random, info);
  if (below(random, 3) == 0)
    info.restart_interval = 1 + below(random, below(random, 2) == 0 ? 8 : 300);
  jpeg_start_compress(&info, TRUE);
  for (std::int64_t y = 0; y < height; ++y) {
    JSAMPROW row = &image.mutable_values<std::uint8_t>()[y * width * channels];
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<const char*>(bytes), size);
  std::free(bytes);
  return file;
}

std::string random_jpeg(RandomStream& random) {
  if (below(random, 2) == 0) return random_baseline_jpeg(random, 120);
  const std::array<std::int64_t, 4> channels = {1, 3, 3, 4};
  const std::array<std::pair<int, int>, 7> steps = {
      {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {2, 2}, {4, 1}, {3, 2}}};
  const auto [step_x, step_y] = steps[random.below(steps.size())];
  const std::int64_t width = 1 + random.below(120);
  const std::int64_t height = 1 + random.below(120);
  const Tensor image = synthetic_image(width, width, height, channels[random.below(4)]);
  return encode_jpeg(image, {40 + below(random, 61), step_x, step_y, below(random, 3) == 0,
                             below(random, 3) * below(random, 5)});
}

std::vector<std::string> jpegs_in(const std::string& folder) {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    std::string file = entry.is_regular_file() ? read_file(entry, 1 << 30) : "";
    if (file.starts_with("\xff\xd8")) files.push_back(std::move(file));
  }
  return files;
}

void damage(std::string& file, RandomStream& random) {
  const std::int64_t place = random.below(std::ssize(file));
  const int kind = below(random, 4);
  if (kind == 0) file.erase(place, random.below(std::ssize(file) - place));
  if (kind == 1) file[place] = '\xff';
  if (kind > 1) file[place] = static_cast<char>(random.bits());
}

}  // namespace headrace::test
