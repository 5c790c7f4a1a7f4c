#pragma once

#include <cstdint>
#include <span>

namespace headrace::jpeg {

// Whether the data after a file's first scan header reaches the end marker with no stray marker on
// the way. Then libjpeg accepts every part of it, so a decoder may stop early or cut a region out
// and still give the verdict of the whole file. It costs far less than decoding.
bool ends_cleanly(std::span<const std::uint8_t> data, bool has_many_scans);

}  // namespace headrace::jpeg
