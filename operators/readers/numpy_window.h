#pragma once

#include "formats/records/npy.h"
#include "operators/readers/record_reads.h"
#include "operators/tensor/window.h"

namespace headrace {

// Reads a window of a .npy file, and makes it the sample's output.
void request_window(const Window& window, const NpyLayout& layout, std::shared_ptr<const File> file,
                    RecordReads& reads);

}  // namespace headrace
