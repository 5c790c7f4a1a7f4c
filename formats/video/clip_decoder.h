#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/buffer_pool.h"
#include "formats/video/clip.h"

namespace headrace::video {

struct Frame;
class FrameDecoder;
using SharedFrame = std::shared_ptr<const Frame>;

// Decoders that wait for another clip with the same settings. Thread-safe.
class IdleDecoders {
 public:
  IdleDecoders();
  IdleDecoders(const IdleDecoders&) = delete;
  IdleDecoders& operator=(const IdleDecoders&) = delete;
  ~IdleDecoders();

  // Opens one if none fits.
  std::unique_ptr<FrameDecoder> take(const Codec& codec, BufferPool& pool);
  void keep(std::unique_ptr<FrameDecoder> decoder);

 private:
  std::mutex mutex_;
  std::list<std::unique_ptr<FrameDecoder>> idle_;  // The latest first.
  std::int64_t idle_bytes_ = 0;
};

// One pass through a clip's packets, which goes only as far as the frames that have been asked for.
// So a long clip never has all its frames in memory. Members throw SampleError, which names a
// frame, if they meet damage.
class ClipDecoder {
 public:
  // The clip's bytes, `idle` and `pool` must outlive it.
  ClipDecoder(PackedClip clip, IdleDecoders& idle, BufferPool& pool);
  ClipDecoder(const ClipDecoder&) = delete;
  ClipDecoder& operator=(const ClipDecoder&) = delete;
  ~ClipDecoder();

  // Call it once for each of the clip's frames that is not black. The last call checks the rest of
  // the packets.
  SharedFrame take(std::int64_t frame);
  // In place of that: decodes all of it, and gives the frames by their numbers.
  std::map<std::int64_t, SharedFrame> take_all();

 private:
  void advance();
  void receive(std::int64_t number, Frame frame, bool is_sound);
  void end_run();
  [[noreturn]] void refuse(const Piece& piece, std::string_view reason) const;

  PackedClip clip_;
  IdleDecoders& idle_;
  BufferPool& pool_;
  std::map<std::int64_t, std::int64_t> uses_left_;  // By frame.
  std::map<std::int64_t, SharedFrame> frames_;
  std::size_t next_ = 0;  // Of the pieces.
  // These four are for the run of pieces that is being decoded.
  std::unique_ptr<FrameDecoder> decoder_;
  std::span<const Piece> run_;
  std::vector<bool> has_come_;
  std::int64_t latest_frame_ = kNoFrame;
};

}  // namespace headrace::video
