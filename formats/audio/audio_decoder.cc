#include "formats/audio/audio_decoder.h"

#include <fmt/format.h>
#include <sndfile.h>

#include <algorithm>
#include <cmath>

#include "core/limits.h"
#include "formats/audio/mended_file.h"
#include "formats/audio/mpeg_frames.h"
#include "formats/audio/ogg_timing.h"
#include "formats/codec_failure.h"
#include "formats/memory_file.h"
#include "formats/video/sound_track.h"

namespace headrace {
namespace {

constexpr const char* kTruncated = "the file is truncated";

// A file that libsndfile has opened.
class SoundFile {
 public:
  // `file` must outlive it. The library keeps the reason of a failure in a global, which only a
  // lock around every opening could protect. So that reason is not asked for.
  explicit SoundFile(const MendedFile& file)
      : file_(file),
        input_{{reinterpret_cast<const std::uint8_t*>(file.bytes.data()), file.bytes.size()}} {
    SF_VIRTUAL_IO io{[](void* self) -> sf_count_t { return std::ssize(of(self).input_.bytes); },
                     [](sf_count_t offset, int whence, void* self) {
                       return of(self).input_.seek(offset, whence);
                     },
                     [](void* to, sf_count_t size, void* self) { return of(self).copy(to, size); },
                     nullptr, [](void* self) { return of(self).input_.position; }};
    sound_.reset(sf_open_virtual(&io, SFM_READ, &info_, this));
    if (sound_) return;
    if (errno == ENOMEM) throw std::bad_alloc();
    throw SampleError("its header is damaged, or it is not WAV, FLAC, Ogg, MP3, AAC or a video");
  }
  SoundFile(const SoundFile&) = delete;
  SoundFile& operator=(const SoundFile&) = delete;
  ~SoundFile() = default;

  const SF_INFO& info() const { return info_; }
  bool has_length() const { return info_.frames != SF_COUNT_MAX; }
  bool has_frame(std::int64_t frame) {
    std::vector<float> samples(info_.channels);
    return frame >= 0 && seek(frame) && sf_readf_float(sound_.get(), samples.data(), 1) == 1;
  }
  bool seek(std::int64_t frame) { return sf_seek(sound_.get(), frame, SEEK_SET) == frame; }

  // Adds up to `most` frames to `sound`. A damaged header may claim any length, which must make a
  // bad sample and not exhaust the machine's memory. So one that is unlikely is not believed.
  std::int64_t read(std::int64_t most, Sound& sound, BufferPool& pool) {
    constexpr std::int64_t kPieceSamples = 1 << 14;
    constexpr std::int64_t kLikelySamplesPerByte = 32;
    const std::int64_t stated = std::min(most, file_.stated_frames.value_or(info_.frames));
    if (stated <= kLikelySamplesPerByte * std::ssize(file_.bytes) / info_.channels)
      sound.make_room(sound.frames() + stated, pool);
    std::vector<float> piece(kPieceSamples);
    std::int64_t total = 0;
    while (total < most) {
      const std::int64_t wanted = std::min(kPieceSamples / info_.channels, most - total);
      const std::int64_t count = sf_readf_float(sound_.get(), piece.data(), wanted);
      std::copy_n(piece.begin(), count * info_.channels, sound.extend(count, pool).begin());
      total += count;
      // What follows the stated end of a FLAC may be a tag.
      if (sf_error(sound_.get()) != SF_ERR_NO_ERROR && total != file_.stated_frames) {
        if (errno == ENOMEM) throw std::bad_alloc();
        throw SampleError(sf_strerror(sound_.get()));
      }
      if (count < wanted) break;
    }
    return total;
  }

 private:
  static SoundFile& of(void* self) { return *static_cast<SoundFile*>(self); }

  sf_count_t copy(void* to, sf_count_t size) {
    const std::int64_t start = input_.position;
    const std::int64_t count = input_.read(to, size);
    const auto patch_start = static_cast<std::int64_t>(file_.patch_offset);
    const std::int64_t first = std::max(start, patch_start);
    const std::int64_t end = std::min(start + count, patch_start + std::ssize(file_.patch));
    if (first < end)
      file_.patch.copy(static_cast<char*>(to) + (first - start), end - first, first - patch_start);
    return count;
  }

  const MendedFile& file_;
  MemoryFile input_;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> sound_{nullptr, sf_close};
};

Sound decode_whole(std::string_view bytes, BufferPool& pool) {
  Sound sound;
  for (const MendedFile& link : mend_sound(bytes, false)) {
    SoundFile file(link);
    const SF_INFO& info = file.info();
    if (sound.rate != 0 && (sound.rate != info.samplerate || sound.channels != info.channels))
      throw SampleError("its rate or its channels change on the way");
    sound.rate = info.samplerate;
    sound.channels = info.channels;
    const std::int64_t frames = file.read(info.frames, sound, pool);
    if (frames < link.stated_frames.value_or(file.has_length() ? info.frames : 0) &&
        !(link.stated_frames && ends_with_whole_block(link.bytes)))
      throw SampleError(kTruncated);
  }
  return sound;
}

std::int64_t frames_of(const SoundWindow& window, std::int64_t rate) {
  return window.duration ? std::llround(*window.duration * static_cast<double>(rate)) : INT64_MAX;
}

// True for a FLAC that has more frames than its header states.
bool goes_on_past(std::string_view bytes, std::int64_t stated_frames) {
  if (!bytes.starts_with("fLaC")) return false;
  const std::vector<MendedFile> without_length = mend_sound(bytes, false);
  return SoundFile(without_length.front()).has_frame(stated_frames);
}

Sound decode_window(std::string_view bytes, const SoundWindow& window, BufferPool& pool) {
  if (const std::vector<MendedFile> links = mend_sound(bytes, true);
      links.size() == 1 && start_of_ogg(bytes) == OggStart::at_zero) {
    SoundFile file(links.front());
    const SF_INFO& info = file.info();
    Sound sound{.channels = info.channels, .rate = info.samplerate};
    const std::int64_t begin = window.begin(file.has_length() ? info.frames : 0, sound.rate);
    const std::int64_t count = std::min(frames_of(window, sound.rate), info.frames - begin);
    const bool depends_on_end = window.position > 0 || begin + count == info.frames;
    const bool is_header_right = file.has_length() && file.seek(0) &&
                                 file.has_frame(info.frames - 1) &&
                                 !(depends_on_end && goes_on_past(bytes, info.frames));
    if (count > 0 && is_header_right && file.seek(begin)) {
      if (file.read(count, sound, pool) < count) throw SampleError(kTruncated);
      return sound;
    }
  }
  // The header cannot be used to find the window.
  Sound sound = decode_whole(bytes, pool);
  const std::int64_t begin = std::min(window.begin(sound.frames(), sound.rate), sound.frames());
  sound.samples.erase(sound.samples.begin(), sound.samples.begin() + begin * sound.channels);
  sound.samples.resize(std::min(sound.frames(), frames_of(window, sound.rate)) * sound.channels);
  return sound;
}

// These need no look by FFmpeg, which then need not be installed.
bool is_for_libsndfile(std::string_view file) {
  if (file.starts_with("RIFF")) {
    constexpr std::string_view kMp3Tag("\x55\0", 2);
    const std::size_t format = file.substr(0, 4096).find("fmt ");
    const bool holds_mp3 = format != std::string_view::npos &&
                           file.substr(std::min(format + 8, file.size()), 2) == kMp3Tag;
    return file.substr(std::min<std::size_t>(8, file.size()), 4) != "AVI " && !holds_mp3;
  }
  const auto starts = [&](auto... magic) { return (file.starts_with(magic) || ...); };
  return starts("fLaC", "OggS", "RF64", "riff", "RIFX", "FORM", "caff", "NIST", ".snd");
}

}  // namespace

void Sound::make_room(std::int64_t count, BufferPool& pool) {
  if (count > limits::kAudioSamples / channels)
    throw SampleError(
        fmt::format("it has more than the limit of {} samples", limits::kAudioSamples));
  const auto room = static_cast<std::int64_t>(samples.capacity());
  if (count * channels <= room) return;
  const std::int64_t wanted = std::max(count * channels, std::min(2 * room, limits::kAudioSamples));
  reserved = pool.reserve(wanted * std::int64_t{sizeof(float)});
  samples.reserve(wanted);
}

std::span<float> Sound::extend(std::int64_t count, BufferPool& pool) {
  make_room(frames() + count, pool);
  samples.resize(samples.size() + count * channels);
  return std::span(samples).last(count * channels);
}

std::int64_t SoundWindow::begin(std::int64_t length, std::int64_t rate) const {
  const double start = offset * static_cast<double>(rate);
  const double spare =
      static_cast<double>(length) - start - duration.value_or(0) * static_cast<double>(rate);
  return std::llround(start + (duration ? position * std::max(spare, 0.0) : 0));
}

Sound decode_sound(std::string_view file, const SoundWindow& window, BufferPool& pool) try {
  forget_earlier_failures();
  const std::string_view bare = without_tags(file);
  std::optional<Sound> sound;
  if (start_of_ogg(bare) == OggStart::earlier) {
    mend_sound(bare, true);  // FFmpeg does not notice a cut.
    sound = video::decode_sound_in(bare, window, pool);
  }
  if (!is_for_libsndfile(bare)) sound = video::decode_sound_in(bare, window, pool);
  if (!sound)
    sound = window.is_whole() ? decode_whole(bare, pool) : decode_window(bare, window, pool);
  if (!sound->samples.empty()) return *std::move(sound);
  throw SampleError(window.is_whole() ? "it holds no sound" : "it holds no sound in that window");
} catch (const SampleError& error) {
  throw SampleError(std::string("cannot decode the audio: ") + error.what());
}

}  // namespace headrace
