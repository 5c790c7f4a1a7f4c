#pragma once

namespace headrace {

// CMakeLists.txt and pyproject.toml read it from here.
inline constexpr const char* kVersion = "0.2.0";

}  // namespace headrace
