#pragma once

#include <string>

#include "core/system/cancellation.h"
#include "formats/records/file_table.h"

namespace headrace {

// What follows the path on each line.
enum class ListColumns : std::uint8_t { none, label, label_and_times };

// Reads lines of `PATH LABEL`, as docs/datasets.md describes them, or of paths alone, or of
// `PATH LABEL [START [END]]`. It does not look at the listed files. Throws Error, naming the line.
FileTable parse_file_list(std::string contents, const std::string& list_path, ListColumns columns,
                          const Cancellation& cancellation = {});

}  // namespace headrace
