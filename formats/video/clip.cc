#include "formats/video/clip.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "core/error.h"
#include "core/limits.h"
#include "formats/video/sound_track.h"

namespace headrace::video {
namespace {

constexpr std::string_view kClipMagic = "HRCLIP";
constexpr std::int64_t kMostPixels = limits::kVideoPixels * limits::kClipFrames;
// Reading this much for nothing costs less than a further read does.
constexpr std::int64_t kLargestGapBytes = 256 << 10;

// `wanted` is sorted. Frames that lie outside the section are left to another.
std::vector<Piece> pieces_for(const VideoIndex& section, const std::vector<std::int64_t>& wanted) {
  const std::vector<VideoPacket>& packets = section.packets;
  const std::vector<std::int64_t> starts = starts_of(packets);
  const auto is_wanted = [&](const VideoPacket& packet) {
    return packet.frame >= section.first_frame && packet.frame < section.end_frame() &&
           std::ranges::binary_search(wanted, packet.frame);
  };
  std::vector<std::pair<std::int64_t, std::int64_t>> runs;  // The first and the last packet.
  for (std::int64_t number = 0; number < std::ssize(packets); ++number) {
    if (!is_wanted(packets[number])) continue;
    std::int64_t first = starts[number];
    for (; !runs.empty() && first <= runs.back().second; runs.pop_back())
      first = std::min(first, runs.back().first);
    runs.emplace_back(first, end_of_frame(packets, number));
  }
  std::vector<Piece> pieces;
  for (const auto& [first, last] : runs) {
    bool is_first_group = true;
    for (std::int64_t number = first; number <= last; ++number) {
      const VideoPacket& packet = packets[number];
      if (packet.is_start && number > first) is_first_group = false;
      if (packet.is_spare && number > first && !is_wanted(packet)) continue;
      pieces.push_back({section.first_packet + number, packet.frame, number > first,
                        packet.leads && (is_first_group || packet.frame == kNoFrame),
                        packet.is_start});
    }
  }
  return pieces;
}

PackedClip::Reach read_reach(RowReader& in) {
  if (in.text() != kClipMagic) throw Error("it is no clip");
  return {static_cast<std::uint64_t>(in.number()), in.number(), in.number(), in.count(kMostPixels)};
}

}  // namespace

void merge_pieces(std::vector<Piece>& pieces, const std::vector<Piece>& others) {
  std::vector<Piece> all;
  std::ranges::merge(pieces, others, std::back_inserter(all), {}, &Piece::number, &Piece::number);
  pieces.clear();
  for (const Piece& piece : all) {
    if (pieces.empty() || pieces.back().number != piece.number) pieces.push_back(piece);
    pieces.back().continues = pieces.back().continues || piece.continues;
    pieces.back().may_fail = pieces.back().may_fail && piece.may_fail;
  }
}

std::string PackedClip::serialize() const {
  RowWriter out;
  out.add_text(kClipMagic).add(static_cast<std::int64_t>(video));
  out.add(pieces.front().number).add(pieces.back().number);
  constexpr std::int64_t kFullHd = std::int64_t{1920} * 1080;
  const std::int64_t pixels = codec.width > 0 ? codec.width * codec.height : kFullHd;
  out.add(std::clamp<std::int64_t>(pixels, 0, limits::kVideoPixels) * std::ssize(frames));
  codec.write(out);
  out.add(std::ssize(frames));
  for (const std::int64_t frame : frames) out.add(frame + 1);
  for (const Piece& piece : pieces) {
    out.add(piece.number).add(piece.frame + 1).add(piece.continues ? 1 : 0);
    out.add(piece.may_fail ? 1 : 0).add(piece.is_start ? 1 : 0).add_text(piece.bytes);
  }
  return std::move(out.bytes);
}

PackedClip PackedClip::parse(std::string_view bytes) try {
  RowReader in(bytes);
  PackedClip clip{read_reach(in).video, Codec::read(in)};
  const auto frame = [&] { return in.count(limits::kVideoPackets) - 1; };
  clip.frames.resize(in.count(limits::kClipFrames));
  std::ranges::generate(clip.frames, frame);
  while (!in.is_over()) {
    clip.pieces.push_back({in.count(limits::kVideoPackets), frame(), in.count(1) == 1,
                           in.count(1) == 1, in.count(1) == 1, in.text()});
  }
  if (std::ranges::adjacent_find(clip.pieces, std::greater_equal(), &Piece::number) !=
          clip.pieces.end() ||
      std::ranges::count(clip.frames, kNoFrame) == std::ssize(clip.frames))
    throw Error("it is out of order");
  return clip;
} catch (const Error&) {
  throw SampleError("it is not a packed clip; `decoders.video` takes the bytes of a file");
}

std::optional<PackedClip::Reach> PackedClip::reach_of(std::string_view bytes) try {
  RowReader in(bytes);
  return read_reach(in);
} catch (const Error&) {
  return std::nullopt;
}

ClipPlan::ClipPlan(std::vector<VideoIndex> sections, const Wish& wish)
    : sections_(std::move(sections)) {
  if (std::ssize(wish.places) > limits::kClipFrames)
    throw SampleError(fmt::format("a clip can have at most {} frames", limits::kClipFrames));
  for (const std::int64_t place : wish.places) {
    frames_.push_back(kNoFrame);
    times_.push_back(-1);
    if (place == kNoFrame) continue;
    const auto after =
        std::ranges::upper_bound(sections_, place, {}, [&](const VideoIndex& section) {
          return wish.are_times ? section.times.front() : section.first_frame;
        });
    if (after == sections_.begin()) throw Error("the index does not fit its file");
    const std::vector<std::int64_t>& times = std::prev(after)->times;
    const std::int64_t first_frame = std::prev(after)->first_frame;
    const std::int64_t nth =
        wish.are_times ? std::upper_bound(times.begin(), times.end() - 1, place) - times.begin() - 1
                       : place - first_frame;
    if (nth < 0 || nth + 1 >= std::ssize(times)) throw Error("the index does not fit its file");
    frames_.back() = first_frame + nth;
    times_.back() = static_cast<double>(times[nth]) / kSecond;
    begin_time_ = std::min(begin_time_, times[nth]);
    end_time_ = std::max(end_time_, times[nth + 1]);
  }
  std::vector<std::int64_t> wanted = frames_;
  std::ranges::sort(wanted);
  for (const VideoIndex& section : sections_) merge_pieces(pieces_, pieces_for(section, wanted));
  if (pieces_.empty()) throw Error("the index does not fit its file");
  if (wish.has_sound) gather_sound();
}

void ClipPlan::gather_sound() {
  SoundTrack all = sections_.front().sound;
  if (all.codec.name.empty()) throw SampleError("it has no sound track");
  for (const VideoIndex& section : sections_) {
    const std::vector<SoundPacket>& packets = section.sound.packets;
    const std::int64_t known =
        all.first_packet + std::ssize(all.packets) - section.sound.first_packet;
    all.packets.insert(all.packets.end(),
                       packets.begin() + std::clamp<std::int64_t>(known, 0, std::ssize(packets)),
                       packets.end());
  }
  sound_ = all.part(begin_time_, end_time_);
}

const PacketPlace& ClipPlan::place_of(std::int64_t packet) const {
  const VideoIndex& section = *std::ranges::find_if(sections_, [&](const VideoIndex& each) {
    return packet >= each.first_packet && packet < each.first_packet + std::ssize(each.packets);
  });
  return section.packets[packet - section.first_packet].place;
}

std::vector<ByteSpan> ClipPlan::spans() const {
  std::vector<ByteSpan> all;
  all.reserve(pieces_.size() + sound_.packets.size());
  for (const Piece& piece : pieces_) all.push_back(place_of(piece.number).stored);
  for (const SoundPacket& packet : sound_.packets) all.push_back(packet.place.stored);
  std::ranges::sort(all, {}, &ByteSpan::offset);
  std::vector<ByteSpan> joined;
  for (const ByteSpan& span : all) {
    if (span.size == 0) continue;
    if (joined.empty() || span.offset > joined.back().end() + kLargestGapBytes)
      joined.push_back(span);
    joined.back().size = std::max(joined.back().size, span.end() - joined.back().offset);
  }
  return joined;
}

std::string ClipPlan::pack(const ViewBytes& view) const {
  const VideoIndex& any = sections_.front();
  PackedClip clip{any.identity, any.codec, frames_, pieces_};
  std::deque<std::string> unwrapped;
  for (Piece& piece : clip.pieces) {
    const PacketPlace& place = place_of(piece.number);
    piece.bytes = place.stored.size == 0 ? std::string_view(place.copy) : view(place.stored);
    if (any.framing.cell_bytes > 0)
      piece.bytes = unwrapped.emplace_back(place.packet_in(piece.bytes, any.framing));
  }
  return clip.serialize();
}

Sound ClipPlan::sound(const ViewBytes& view, BufferPool& pool) const {
  SoundTrack track = sound_;
  for (SoundPacket& packet : track.packets) {
    if (packet.place.stored.size > 0)
      packet.place = {.copy = packet.place.packet_in(view(packet.place.stored), track.framing)};
  }
  return decode_track(track, {begin_time_, end_time_ - begin_time_, true}, pool);
}

}  // namespace headrace::video
