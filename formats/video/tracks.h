#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/records/row_codec.h"

// What is known of a video once it has been scanned: where each packet lies, and which frame it
// gives. With that, frames are decoded from plain bytes, and no container is opened again.
//
// Packets are in the order of decoding, and frames in that of showing. Take two groups of pictures,
// of which the second is open:
//
//   packet    0  1  2  3  4  5  6  7
//   type      I  P  B  B  I  B  B  P
//   frame     0  3  1  2  6  4  5  7
//   flags     K     S  S  K  SL SL      K: a start. S: spare. L: it leads its start.
//
// Frame 2 takes the packets 0, 1 and 3, since nothing refers to a spare one. Frame 7 takes 4 and 7.
// Frame 5 leads, so it refers to the group before, and takes 0, 1, 4 and 6.
//
// Everything in this folder throws SampleError for a file that is damaged or not supported. Times
// are in microseconds from the first frame.
namespace headrace::video {

inline constexpr std::int64_t kSecond = 1'000'000;
inline constexpr std::int64_t kNoFrame = -1;

// All that a decoder is opened with.
struct Codec {
  void write(RowWriter& out) const;
  static Codec read(RowReader& in);
  bool operator==(const Codec&) const = default;

  std::string name{};   // FFmpeg's.
  std::string setup{};  // The headers that hold for the whole stream.
  std::int64_t tag = 0;
  // These four are the container's. The stream may know better.
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::int64_t matrix = 0;
  std::int64_t range = 0;
  std::int64_t orientation = 1;  // By EXIF's numbers.
  std::int64_t rate = 0;
  std::int64_t channels = 0;
  // Old releases of x264 need workarounds, and only the first packet names the release. 0 if none.
  std::int64_t x264_build = 0;
  // False if packets may leave something in a decoder that outlasts a flush.
  bool is_reusable = false;
};

struct ByteSpan {
  std::int64_t offset = 0;
  std::int64_t size = 0;

  std::int64_t end() const { return offset + size; }
};

// MPEG-TS cuts a stream into cells of one size. Other containers store each packet whole.
struct Framing {
  // Appends what `stored` holds of the stream. With cells, it must start at one.
  void unwrap(std::string_view stored, std::string& payload) const;

  std::int64_t cell_bytes = 0;  // 0 if it has none.
  std::int64_t stream_id = 0;
};

// Where a packet's bytes are.
struct PacketPlace {
  // `bytes` are those of `stored`.
  std::string packet_in(std::string_view bytes, const Framing& framing) const;

  ByteSpan stored{};
  std::int64_t skipped = 0;  // Of the payload there.
  std::int64_t size = 0;
  std::string copy{};  // In place of all that, if the file does not hold them as they are.
};

struct VideoPacket {
  PacketPlace place{};
  std::int64_t frame = kNoFrame;  // It has none if an edit list hides it, for instance.
  bool is_start = false;
  bool is_spare = false;
  bool leads = false;
};

struct SoundPacket {
  PacketPlace place{};
  std::int64_t time = 0;
  std::int64_t padding = 0;  // The samples at its end that the encoder has added.
};

struct SoundTrack {
  // The packets that the sound from `begin` to `end` is decoded from.
  SoundTrack part(std::int64_t begin, std::int64_t end) const;

  Codec codec{};  // It has no name if there is no sound.
  Framing framing{};
  std::int64_t first_packet = 0;
  std::vector<SoundPacket> packets{};
};

// Of a whole video, or of a section: some frames in a row, with all the packets that they take.
struct VideoIndex {
  std::int64_t end_frame() const { return first_frame + std::ssize(times) - 1; }
  // The most packets from one start to the next.
  std::int64_t longest_group() const;
  // Cuts a whole video into sections of that many frames.
  std::vector<VideoIndex> sections(std::int64_t frames) const;

  std::string serialize() const;
  // Throws Error.
  static VideoIndex parse(std::string_view bytes);

  std::uint64_t identity = 0;  // A hash of the whole video's packets.
  Codec codec{};
  Framing framing{};
  std::int64_t first_packet = 0;
  std::vector<VideoPacket> packets{};  // The first is a start.
  std::int64_t first_frame = 0;
  std::vector<std::int64_t> times{0};  // Of each frame, and then the end of the last.
  SoundTrack sound{};
};

// For each of `packets`, the one from which decoding must start for it.
std::vector<std::int64_t> starts_of(const std::vector<VideoPacket>& packets);
// The last packet that must be sent for the frame of that one, such as its second field.
std::int64_t end_of_frame(const std::vector<VideoPacket>& packets, std::int64_t packet);

// The release that Headrace was built for. This loads nothing.
std::string ffmpeg_version();

}  // namespace headrace::video
