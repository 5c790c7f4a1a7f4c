#pragma once

#include <string>

#include "core/file_access.h"
#include "operators/readers/file_table.h"

namespace headrace {

// Reads lines of `PATH LABEL`, as docs/pipeline-files.md describes them. It does not look at the
// listed files. Throws Error, naming the line.
FileTable read_file_list(const std::string& list_path, const FileAccess& access = {});

}  // namespace headrace
