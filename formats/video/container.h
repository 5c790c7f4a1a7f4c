#pragma once

#include <exception>
#include <string>
#include <vector>

#include "formats/video/ffmpeg.h"
#include "formats/video/file_blocks.h"

namespace headrace::video {

// FFmpeg's demuxer over a ByteSource. It can open nothing else, whatever the file refers to.
class Container {
 public:
  enum class Kind : std::uint8_t { mp4, matroska, avi, transport, mp3, adts, wav, ogg, other };

  // Only finds the kind. `source` must outlive it.
  explicit Container(const ByteSource& source);
  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;
  ~Container() = default;

  Kind kind() const { return kind_; }
  // Reads the header. The kind must not be `other`.
  void open();

  // The default track of that type, or else the largest. Null if it has none. Packets come only
  // from tracks that have been chosen.
  const AVStream* choose(AVMediaType type);
  // Valid until the next call. Null at the end, and where the file is damaged.
  const AVPacket* next();
  // Once `next` has given null: what is wrong with the rest of the file, or nothing.
  const std::string& damage() const { return damage_; }

  Framing framing_of(const AVStream& stream) const;
  FileBlocks& file() { return file_; }

 private:
  static int read(void* handle, std::uint8_t* into, int wanted);
  static std::int64_t seek(void* handle, std::int64_t offset, int whence);
  void probe_tracks();
  bool lacks_fragments();
  std::int64_t cell_bytes() const;
  bool changes_setup() const;
  bool skips_chunks();
  bool ends_early();
  void rethrow();

  FileBlocks file_;
  std::int64_t position_ = 0;
  std::int64_t allowance_bytes_;  // What FFmpeg may still read.
  std::exception_ptr failure_;    // It cannot pass through FFmpeg.
  Owned<AVIOContext> input_;
  const AVInputFormat* demuxer_ = nullptr;
  Kind kind_ = Kind::other;
  Owned<AVFormatContext> format_;
  std::vector<AVStream*> chosen_;
  Owned<AVPacket> packet_;
  std::int64_t packet_count_ = 0;
  int video_chunks_ = 0;
  std::int64_t last_position_ = -1;  // Of a packet in the file.
  std::string damage_;
};

// The time of `ticks` in microseconds, within a range in which sums do not overflow.
std::int64_t time_of(std::int64_t ticks, const AVStream& stream);

}  // namespace headrace::video
