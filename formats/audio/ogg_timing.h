#pragma once

#include <cstdint>
#include <string_view>

namespace headrace {

// What an Ogg file's pages say that its first sample's place is. One that was cut out of a longer
// sound, without being encoded again, need not start at 0. libsndfile then seeks to wrong places,
// and before 0 it also loses samples or refuses the file.
enum class OggStart : std::uint8_t { at_zero, later, earlier };

// `at_zero` unless it is sound Vorbis or Opus.
OggStart start_of_ogg(std::string_view file);

// At 48 kHz. See RFC 6716, section 3.1.
std::int64_t opus_samples(std::string_view packet);

}  // namespace headrace
