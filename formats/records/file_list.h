#pragma once

#include <string>

#include "core/system/cancellation.h"
#include "formats/records/file_table.h"

namespace headrace {

// Reads lines of `PATH LABEL`, as docs/datasets.md describes them, or of paths alone. It does not
// look at the listed files. Throws Error, naming the line.
FileTable parse_file_list(std::string contents, const std::string& list_path, bool has_labels,
                          const Cancellation& cancellation = {});

}  // namespace headrace
