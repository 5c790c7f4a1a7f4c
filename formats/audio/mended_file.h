#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// libsndfile believes headers. It decodes what there is of a truncated file without an error, and
// stops early or fails where a whole file's header is wrong. So files are checked here first.
namespace headrace {

// A file, with a few bytes that are to be read in place of its own.
struct MendedFile {
  std::string_view bytes{};
  std::size_t patch_offset = 0;
  std::string patch{};
  std::optional<std::int64_t> stated_frames{};  // For a FLAC whose patch hides its length.
};

// True if a FLAC ends just where one of its blocks does. A file that was cut by accident hardly
// ever does, but one that was split on purpose often keeps the length of the whole in its header.
bool ends_with_whole_block(std::string_view flac);

// An Ogg file may be several in a row, and any other is one. Throws SampleError if it is truncated.
// `keeps_length` is for a caller that seeks.
std::vector<MendedFile> mend_sound(std::string_view file, bool keeps_length);

}  // namespace headrace
