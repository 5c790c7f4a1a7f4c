#pragma once

#include <string>
#include <vector>

#include "storage/storage.h"

namespace headrace {

// As a shell expands `{a,b}` and `{000..127}`, without nesting. Throws Error past limits::kShards.
std::vector<std::string> expand_braces(const std::string& pattern);

// True if `patterns` is empty, or one of them, read as a shell pattern, matches.
bool matches_any(const std::string& name, const std::vector<std::string>& patterns,
                 bool case_sensitive = false);

// The files that `pattern` stands for, with braces in their order and wildcards in byte order. A
// folder stands for its files that match `in_folder`. Throws Error if a part finds nothing.
std::vector<std::string> find_files(const Storage& storage, const std::string& pattern,
                                    const std::vector<std::string>& in_folder);

}  // namespace headrace
