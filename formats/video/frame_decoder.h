#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/buffer_pool.h"
#include "formats/video/ffmpeg.h"

namespace headrace::video {

struct Frame {
  Owned<AVFrame> picture{};
  std::shared_ptr<void> reserved{};  // Accounts for it, if it does not lie in the pool.
};

// One of FFmpeg's decoders of video. It is unusable once a member has thrown.
class FrameDecoder {
 public:
  // Takes the number of the frame's packet, and the frame. `is_sound` is false if the decoder has
  // had to make up a part of it.
  using Take = std::function<void(std::int64_t packet, Frame frame, bool is_sound)>;

  // H.264's decoder holds back frames that it is not sure to have the references of. After an open
  // start, it also loses good ones that way when it is drained.
  enum class Doubtful : std::uint8_t { held_back, given };

  // Its frames come from `pool`, and so count in the memory budget.
  FrameDecoder(Codec codec, const BufferPool& pool, Doubtful doubtful);
  FrameDecoder(const FrameDecoder&) = delete;
  FrameDecoder& operator=(const FrameDecoder&) = delete;
  ~FrameDecoder() = default;

  const Codec& codec() const { return codec_; }
  // An estimate of what it holds between two uses.
  std::int64_t idle_bytes() const;

  // Gives the frames that are ready, in the order of showing. These two return what was wrong.
  std::optional<std::string> send(std::string_view packet, std::int64_t number, const Take& take);
  // True if the last packet referred to a frame that had not come.
  bool lacked_reference() const { return lacked_reference_; }
  // Gives the rest, and then forgets all frames.
  std::optional<std::string> drain(const Take& take);

 private:
  static int allocate(AVCodecContext* context, AVFrame* frame, int flags);
  std::optional<std::string> receive(int code, const Complaints& complaints, const Take& take);

  Codec codec_;
  BufferPool pool_;
  Owned<AVCodecContext> context_;
  bool lacked_reference_ = false;
  std::exception_ptr failure_;  // It cannot pass through FFmpeg.
};

}  // namespace headrace::video
