#pragma once

#include <functional>
#include <string_view>

#include "formats/records/archive_input.h"

namespace headrace {

// Whether `head` starts like a zlib stream, which TensorFlow writes. The signature is so short that
// some plain files start with it too.
bool looks_like_zlib(std::string_view head);
// True if `head` starts like a file from gzip, zlib, bzip2, xz or zstd.
bool looks_compressed(std::string_view head);

// Gives `write` the unpacked bytes of such a file, piece by piece. Throws FileError, perhaps after
// the last piece, if the file is cut short or does not match its checksums.
void decompress(const ByteSource& source, std::string_view head,
                const std::function<void(std::string_view)>& write);

}  // namespace headrace
