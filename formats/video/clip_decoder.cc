#include "formats/video/clip_decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "core/error.h"
#include "formats/video/frame_decoder.h"

namespace headrace::video {

IdleDecoders::IdleDecoders() = default;
IdleDecoders::~IdleDecoders() = default;

std::unique_ptr<FrameDecoder> IdleDecoders::take(const Codec& codec, BufferPool& pool) {
  {
    const std::scoped_lock lock(mutex_);
    const auto found =
        std::ranges::find_if(idle_, [&](const auto& decoder) { return decoder->codec() == codec; });
    if (found != idle_.end()) {
      std::unique_ptr<FrameDecoder> decoder = std::move(*found);
      idle_.erase(found);
      idle_bytes_ -= decoder->idle_bytes();
      return decoder;
    }
  }
  return std::make_unique<FrameDecoder>(codec, pool, FrameDecoder::Doubtful::given);
}

void IdleDecoders::keep(std::unique_ptr<FrameDecoder> decoder) {
  constexpr std::int64_t kMostIdleBytes = 64 << 20;
  if (!decoder->codec().is_reusable) return;
  std::list<std::unique_ptr<FrameDecoder>> dropped;  // They are closed after the lock is released.
  const std::scoped_lock lock(mutex_);
  idle_bytes_ += decoder->idle_bytes();
  idle_.push_front(std::move(decoder));
  while (idle_bytes_ > kMostIdleBytes) {
    idle_bytes_ -= idle_.back()->idle_bytes();
    dropped.splice(dropped.end(), idle_, std::prev(idle_.end()));
  }
}

ClipDecoder::ClipDecoder(PackedClip clip, IdleDecoders& idle, BufferPool& pool)
    : clip_(std::move(clip)), idle_(idle), pool_(pool) {
  for (const std::int64_t frame : clip_.frames) {
    if (frame != kNoFrame) ++uses_left_[frame];
  }
}

ClipDecoder::~ClipDecoder() = default;

SharedFrame ClipDecoder::take(std::int64_t frame) {
  const bool is_last = uses_left_.size() == 1 && uses_left_.at(frame) == 1;
  while (next_ < clip_.pieces.size() && (is_last || !frames_.contains(frame))) advance();
  if (!frames_.contains(frame))
    throw SampleError(fmt::format("frame {} is damaged: no packet gives it", frame));
  if (--uses_left_.at(frame) > 0) return frames_[frame];
  uses_left_.erase(frame);
  return std::move(frames_.extract(frame).mapped());
}

std::map<std::int64_t, SharedFrame> ClipDecoder::take_all() {
  std::map<std::int64_t, SharedFrame> all;
  for (const std::int64_t frame : clip_.frames) {
    if (frame != kNoFrame) all[frame] = take(frame);
  }
  return all;
}

void ClipDecoder::advance() {
  const std::span<const Piece> rest = std::span(clip_.pieces).subspan(next_++);
  if (!decoder_) {
    run_ = {rest.begin(), std::ranges::find(rest.subspan(1), false, &Piece::continues)};
    has_come_.assign(run_.size(), false);
    latest_frame_ = kNoFrame;
    decoder_ = idle_.take(clip_.codec, pool_);
  }
  const Piece& piece = rest.front();
  const std::optional<std::string> fault =
      decoder_->send(piece.bytes, piece.number, std::bind_front(&ClipDecoder::receive, this));
  if (fault && !piece.may_fail) refuse(piece, *fault);
  if (decoder_->lacked_reference() && !piece.may_fail && !piece.is_start)
    refuse(piece, "it refers to a frame that is missing");
  if (&piece == &run_.back()) end_run();
}

// Each frame is known by the packet that it came from, and not by its turn. So one that the decoder
// loses cannot be taken for another.
void ClipDecoder::receive(std::int64_t number, Frame frame, bool is_sound) {
  const auto piece = std::ranges::lower_bound(run_, number, {}, &Piece::number);
  if (piece == run_.end() || piece->number != number || piece->may_fail) return;
  if (!is_sound) refuse(*piece, "a part of it cannot be decoded");
  if (piece->frame == kNoFrame) return;
  if (piece->frame <= std::exchange(latest_frame_, piece->frame))
    refuse(*piece, "its time does not agree with its place in the stream");
  has_come_[piece - run_.begin()] = true;
  if (uses_left_.contains(piece->frame))
    frames_[piece->frame] = std::make_shared<const Frame>(std::move(frame));
}

// A decoder that has met damage is not kept.
void ClipDecoder::end_run() {
  if (const auto fault = decoder_->drain(std::bind_front(&ClipDecoder::receive, this)))
    refuse(run_.back(), *fault);
  for (const Piece& piece : run_) {
    if (piece.frame != kNoFrame && !piece.may_fail && !has_come_[&piece - run_.data()])
      refuse(piece, "its packet gives no picture");
  }
  idle_.keep(std::move(decoder_));
}

void ClipDecoder::refuse(const Piece& piece, std::string_view reason) const {
  // A packet that is not shown goes by the next frame, which needs it.
  const Piece* shown = &piece;
  while (shown->frame == kNoFrame && shown != &run_.back()) ++shown;
  throw SampleError(
      fmt::format("frame {} is damaged: {}", std::max<std::int64_t>(shown->frame, 0), reason));
}

}  // namespace headrace::video
