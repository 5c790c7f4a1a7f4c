#pragma once

#include <string_view>

namespace headrace {

// What the chunks of a PNG say that libpng cannot tell before it has decoded the pixels, since
// they may come after them.
struct PngChunks {
  static PngChunks of(std::string_view file);

  int orientation = 1;
  bool is_cut_short = false;  // The file ends within a chunk's data.
  bool has_end = false;       // It has the chunk IEND.
};

}  // namespace headrace
