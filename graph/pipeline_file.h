#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "graph/schema.h"

// Pipeline files, as docs/pipeline-files.md describes them. Both functions throw GraphError.
namespace headrace {

// Values for a file's `params`, as typed after `--set`.
using Settings = std::map<std::string, std::string>;

// `file_name` is used in messages, and its folder is where run_graph looks for other files.
Graph parse_pipeline(std::string_view yaml, const std::string& file_name, const SchemaSet& schemas,
                     const Settings& settings = {});

// Reads YAML or a serialized graph, told apart by content.
Graph load_pipeline(const std::filesystem::path& path, const SchemaSet& schemas,
                    const Settings& settings = {});

}  // namespace headrace
