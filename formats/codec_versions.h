#pragma once

#include <string>
#include <vector>

namespace headrace {

// The name and version of each library that decodes or encodes.
std::vector<std::string> codec_versions();

}  // namespace headrace
