#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/audio/audio_decoder.h"
#include "formats/video/tracks.h"

namespace headrace::video {

// A packet of a clip.
struct Piece {
  std::int64_t number = 0;  // In its video.
  std::int64_t frame = kNoFrame;
  bool continues = false;  // False if decoding starts afresh here.
  bool may_fail = false;   // It refers to frames before that start, and no wanted one to it.
  bool is_start = false;
  std::string_view bytes{};
};

// Adds the pieces of another clip of the same video, so that one pass decodes both. Both are in the
// order of their numbers.
void merge_pieces(std::vector<Piece>& pieces, const std::vector<Piece>& others);

// Some frames of a video that are still packed: all that a decoder needs, with no file behind it.
// This form only travels from one operator to the next, and is never stored.
struct PackedClip {
  // Where it lies in its video.
  struct Reach {
    std::uint64_t video = 0;
    std::int64_t first_packet = 0;
    std::int64_t last_packet = 0;
    std::int64_t pixels = 0;  // Of all its frames, as far as the container tells.
  };

  std::string serialize() const;
  // The result points into `bytes`.
  static PackedClip parse(std::string_view bytes);
  // Reads only the start. Nothing for bytes that are no clip.
  static std::optional<Reach> reach_of(std::string_view bytes);

  std::uint64_t video = 0;
  Codec codec{};
  std::vector<std::int64_t> frames{};  // In any order. kNoFrame stands for a black one.
  std::vector<Piece> pieces{};
};

// The frames that a sample wants. At least one must not be kNoFrame.
struct Wish {
  std::vector<std::int64_t> places{};
  bool are_times = false;  // Then each stands for the frame that is showing at that time.
  bool has_sound = false;
};

// Works out which bytes of a file a clip takes, and makes the clip of them.
class ClipPlan {
 public:
  // Gives bytes that lie within one of `spans()`.
  using ViewBytes = std::function<std::string_view(ByteSpan)>;

  // The sections are in order. They must hold the wanted frames, and for sound all between them.
  ClipPlan(std::vector<VideoIndex> sections, const Wish& wish);

  const std::vector<std::int64_t>& frames() const { return frames_; }
  // In seconds, and -1 for a black frame.
  const std::vector<double>& times() const { return times_; }
  // In order, and apart from each other.
  std::vector<ByteSpan> spans() const;

  std::string pack(const ViewBytes& view) const;
  // From the start of the first frame to the end of the last. It is silent where the track ends.
  Sound sound(const ViewBytes& view, BufferPool& pool) const;

 private:
  const PacketPlace& place_of(std::int64_t packet) const;
  void gather_sound();

  std::vector<VideoIndex> sections_;
  std::vector<std::int64_t> frames_;
  std::vector<double> times_;
  std::int64_t begin_time_ = INT64_MAX;
  std::int64_t end_time_ = 0;
  std::vector<Piece> pieces_;  // Without their bytes.
  SoundTrack sound_;
};

}  // namespace headrace::video
