#include "formats/video/clip_decoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "formats/video/frame_decoder.h"

namespace headrace::video {
namespace {

constexpr std::int64_t kMostIdleBytes = 64 << 20;

[[noreturn]] void refuse_piece(std::span<const Piece> run, const Piece& piece,
                               std::string_view reason) {
  // A packet that is not shown goes by the next frame, which needs it.
  const Piece* shown = &piece;
  while (shown->frame == kNoFrame && shown != &run.back()) ++shown;
  throw SampleError(
      fmt::format("frame {} is damaged: {}", std::max<std::int64_t>(shown->frame, 0), reason));
}

// Each frame is known by the packet that it came from, and not by its turn. So one that the decoder
// loses cannot be taken for another.
void decode_run(FrameDecoder& decoder, std::span<const Piece> run,
                const std::vector<std::int64_t>& wanted, DecodedFrames& frames) {
  std::vector<bool> is_done(run.size());
  std::int64_t latest = kNoFrame;
  const auto take = [&](std::int64_t number, Frame frame, bool is_sound) {
    const auto piece = std::ranges::lower_bound(run, number, {}, &Piece::number);
    if (piece == run.end() || piece->number != number || piece->may_fail) return;
    if (!is_sound) refuse_piece(run, *piece, "a part of it cannot be decoded");
    if (piece->frame == kNoFrame) return;
    if (piece->frame <= std::exchange(latest, piece->frame))
      refuse_piece(run, *piece, "its time does not agree with its place in the stream");
    is_done[piece - run.begin()] = true;
    if (std::ranges::binary_search(wanted, piece->frame))
      frames[piece->frame] = std::make_shared<const Frame>(std::move(frame));
  };
  for (const Piece& piece : run) {
    const std::optional<std::string> fault = decoder.send(piece.bytes, piece.number, take);
    if (fault && !piece.may_fail) refuse_piece(run, piece, *fault);
  }
  if (const std::optional<std::string> fault = decoder.drain(take))
    refuse_piece(run, run.back(), *fault);
  for (const Piece& piece : run) {
    if (piece.frame != kNoFrame && !piece.may_fail && !is_done[&piece - run.data()])
      refuse_piece(run, piece, "its packet gives no picture");
  }
}

}  // namespace

ClipDecoder::ClipDecoder() = default;
ClipDecoder::~ClipDecoder() = default;

DecodedFrames ClipDecoder::decode(const PackedClip& clip, BufferPool& pool) {
  std::vector<std::int64_t> wanted = clip.frames;
  std::ranges::sort(wanted);
  DecodedFrames frames;
  for (auto first = clip.pieces.begin(); first != clip.pieces.end();) {
    const auto end = std::ranges::find(first + 1, clip.pieces.end(), false, &Piece::continues);
    // A decoder that has met damage is not kept.
    std::unique_ptr<FrameDecoder> decoder = take(clip.codec, pool);
    decode_run(*decoder, {first, end}, wanted, frames);
    keep(std::move(decoder));
    first = end;
  }
  for (const std::int64_t frame : wanted) {
    if (frame != kNoFrame && !frames.contains(frame))
      throw SampleError(fmt::format("frame {} is damaged: no packet gives it", frame));
  }
  return frames;
}

std::unique_ptr<FrameDecoder> ClipDecoder::take(const Codec& codec, BufferPool& pool) {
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

void ClipDecoder::keep(std::unique_ptr<FrameDecoder> decoder) {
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

}  // namespace headrace::video
