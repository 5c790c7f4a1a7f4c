#pragma once

#include <string_view>

namespace headrace {

// Facts that are needed before a PNG is decoded. They lie in chunks that may follow the pixels,
// which libpng would reach only after decoding those, so this walks the chunks itself.
struct PngChunks {
  static PngChunks of(std::string_view file);

  int orientation = 1;
  bool is_cut_short = false;  // The file ends within a chunk's data.
  bool has_end = false;       // It has the chunk IEND.
};

}  // namespace headrace
