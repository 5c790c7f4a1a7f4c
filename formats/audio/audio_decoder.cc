#include "formats/audio/audio_decoder.h"

#include <fmt/format.h>
#include <sndfile.h>

#include <cstring>
#include <memory>
#include <mutex>

#include "core/limits.h"
#include "formats/codec_failure.h"
#include "formats/memory_file.h"

namespace headrace {
namespace {

[[noreturn]] void fail(std::string_view reason) {
  fail_in_codec("cannot decode the audio", reason);
}

// libsndfile decodes what there is of a truncated Ogg or WAV file and reports no error, so this
// checks their framing. A WAV that was written to a pipe states a huge length in place of its own,
// and is not taken for truncated.
bool is_cut_short(std::string_view file) {
  if (file.starts_with("OggS")) {
    constexpr std::size_t kPageHeaderBytes = 27;
    bool ends_stream = false;
    while (file.starts_with("OggS") && file.size() >= kPageHeaderBytes) {
      const auto segments = file.substr(kPageHeaderBytes, static_cast<std::uint8_t>(file[26]));
      std::size_t size = kPageHeaderBytes + static_cast<std::uint8_t>(file[26]);
      for (const char segment : segments) size += static_cast<std::uint8_t>(segment);
      if (size > file.size()) return true;
      ends_stream = (file[5] & 4) != 0;
      file.remove_prefix(size);
    }
    return !ends_stream;
  }
  if (!file.starts_with("RIFF")) return false;
  constexpr std::uint32_t kUnknownToAPipe = 0x7ffff000;
  for (std::size_t offset = 12; offset + 8 <= file.size();) {
    std::uint32_t size = 0;
    std::memcpy(&size, &file[offset + 4], sizeof(size));
    if (file.substr(offset, 4) == "data")
      return size < kUnknownToAPipe && offset + 8 + size > file.size();
    offset += std::size_t{8} + size + size % 2;
  }
  return false;
}

std::shared_ptr<SNDFILE> open_sound(MemoryFile& file, SF_INFO& info) {
  SF_VIRTUAL_IO io{
      [](void* from) -> sf_count_t { return std::ssize(MemoryFile::of(from).bytes); },
      [](sf_count_t offset, int whence, void* from) {
        return MemoryFile::of(from).seek(offset, whence);
      },
      [](void* to, sf_count_t size, void* from) { return MemoryFile::of(from).read(to, size); },
      nullptr, [](void* from) { return MemoryFile::of(from).position; }};
  static std::mutex guards_its_last_error;
  const std::scoped_lock lock(guards_its_last_error);
  SNDFILE* sound = sf_open_virtual(&io, SFM_READ, &info, &file);
  if (sound == nullptr) fail(sf_strerror(nullptr));
  return {sound, sf_close};
}

// Returns fewer frames than asked for only at the end.
std::int64_t read_frames(SNDFILE* input, float* samples, std::int64_t frames) {
  const std::int64_t count = sf_readf_float(input, samples, frames);
  if (sf_error(input) != SF_ERR_NO_ERROR) fail(sf_strerror(input));
  return count;
}

void check_length(std::int64_t frames, std::int64_t channels) {
  if (frames > limits::kAudioSamples / channels)
    fail(fmt::format("it has more than the limit of {} samples", limits::kAudioSamples));
}

// Finds the true length by decoding the file in small pieces, none of which is kept.
std::int64_t count_frames(std::span<const std::uint8_t> bytes) {
  constexpr std::int64_t kPieceSamples = 1 << 16;
  MemoryFile file{bytes};
  SF_INFO info{};
  const std::shared_ptr<SNDFILE> input = open_sound(file, info);
  std::vector<float> piece(kPieceSamples);
  const std::int64_t wanted = kPieceSamples / info.channels;
  std::int64_t frames = 0;
  for (std::int64_t count = wanted; count == wanted && frames < info.frames; frames += count) {
    check_length(frames, info.channels);
    count = read_frames(input.get(), piece.data(), wanted);
  }
  return frames;
}

}  // namespace

Sound decode_sound(std::span<const std::uint8_t> bytes, BufferPool& pool) {
  forget_earlier_failures();
  if (is_cut_short({reinterpret_cast<const char*>(bytes.data()), bytes.size()}))
    fail("the file is truncated");
  MemoryFile file{bytes};
  SF_INFO info{};
  const std::shared_ptr<SNDFILE> input = open_sound(file, info);
  // A damaged header may claim any length. That must make a bad sample, not exhaust the machine's
  // memory. So if the stated length is unknown, or unlikely for the file's size, the frames are
  // counted before any memory is taken.
  constexpr std::int64_t kLikelySamplesPerByte = 32;
  constexpr std::int64_t kHarmlessSamples = 1 << 22;
  const std::int64_t likely = std::max(kHarmlessSamples, kLikelySamplesPerByte * std::ssize(bytes));
  const std::int64_t room =
      info.frames <= likely / info.channels ? info.frames : count_frames(bytes);
  check_length(room, info.channels);
  Sound sound{.channels = info.channels,
              .rate = info.samplerate,
              .reserved = pool.reserve(room * info.channels * std::int64_t{sizeof(float)})};
  sound.samples.resize(room * info.channels);
  const std::int64_t frames = read_frames(input.get(), sound.samples.data(), room);
  const bool length_is_exact =
      info.frames != SF_COUNT_MAX && (info.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG;
  if (length_is_exact && frames < info.frames) fail("the file is truncated");
  if (frames == 0) fail("it holds no sound");
  sound.samples.resize(frames * info.channels);
  return sound;
}

}  // namespace headrace
