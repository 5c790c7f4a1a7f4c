#include "formats/video/tracks.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/error.h"
#include "core/limits.h"

namespace headrace::video {
namespace {

// A sound codec needs what came before: MP3 borrows bits from up to ten earlier packets.
constexpr std::int64_t kSoundLeadTime = kSecond / 2;
constexpr std::int64_t kFarthest = std::int64_t{1} << 56;

// In the order in which they are stored.
constexpr std::array kCodecNumbers = {&Codec::tag,    &Codec::width,    &Codec::height,
                                      &Codec::matrix, &Codec::range,    &Codec::orientation,
                                      &Codec::rate,   &Codec::channels, &Codec::x264_build};

// A number that is stored as its difference from the one before it.
class Running {
 public:
  void write(std::int64_t value, RowWriter& out) { out.add(value - std::exchange(last_, value)); }
  std::int64_t read(RowReader& in) {
    const std::int64_t step = std::clamp(in.number(), -kFarthest, kFarthest);
    return last_ = std::clamp(last_ + step, -kFarthest, kFarthest);
  }

 private:
  std::int64_t last_ = 0;
};

void write_place(const PacketPlace& place, const Framing& framing, Running& offset,
                 RowWriter& out) {
  out.add(place.stored.size);
  if (place.stored.size == 0) {
    out.add_text(place.copy);
    return;
  }
  offset.write(place.stored.offset, out);
  if (framing.cell_bytes > 0) out.add(place.skipped).add(place.size);
}

PacketPlace read_place(const Framing& framing, Running& offset, RowReader& in) {
  const std::int64_t size = in.count(limits::kSampleFileBytes);
  if (size == 0) return {.copy = std::string(in.text())};
  const ByteSpan stored{std::max<std::int64_t>(offset.read(in), 0), size};
  if (framing.cell_bytes == 0) return {stored, 0, size};
  return {stored, in.count(size), in.count(size)};
}

Framing read_framing(RowReader& in) { return {in.count(UINT8_MAX), in.count(UINT16_MAX)}; }

void write_sound(const SoundTrack& sound, RowWriter& out) {
  sound.codec.write(out);
  out.add(sound.framing.cell_bytes).add(sound.framing.stream_id);
  out.add(sound.first_packet).add(std::ssize(sound.packets));
  Running offset;
  Running time;
  for (const SoundPacket& packet : sound.packets) {
    write_place(packet.place, sound.framing, offset, out);
    time.write(packet.time, out);
    out.add(packet.padding);
  }
}

SoundTrack read_sound(RowReader& in) {
  SoundTrack sound{.codec = Codec::read(in),
                   .framing = read_framing(in),
                   .first_packet = in.count(limits::kVideoPackets)};
  const std::int64_t count = in.count(limits::kVideoPackets);
  Running offset;
  Running time;
  while (std::ssize(sound.packets) < count) {
    sound.packets.push_back(
        {read_place(sound.framing, offset, in), time.read(in), in.count(UINT32_MAX)});
  }
  return sound;
}

}  // namespace

void Codec::write(RowWriter& out) const {
  out.add_text(name).add_text(setup).add(is_reusable ? 1 : 0);
  for (const auto number : kCodecNumbers) out.add(std::max<std::int64_t>(this->*number, 0));
}

Codec Codec::read(RowReader& in) {
  Codec codec{.name = std::string(in.text()),
              .setup = std::string(in.text()),
              .is_reusable = in.count(1) == 1};
  for (const auto number : kCodecNumbers)
    codec.*number = in.count(number == &Codec::tag ? UINT32_MAX : INT32_MAX);
  return codec;
}

// A cell is 188 bytes, and perhaps some that are not the stream's. It has a header of four, then
// perhaps a field whose first byte is its length, and then the payload. Where a unit starts, that
// opens with a header of its own, whose ninth byte is the length of its rest.
void Framing::unwrap(std::string_view stored, std::string& payload) const {
  if (cell_bytes == 0) {
    payload += stored;
    return;
  }
  constexpr std::size_t kCellBytes = 188;
  for (std::size_t place = 0; place + kCellBytes <= stored.size(); place += cell_bytes) {
    const std::string_view cell = stored.substr(place, kCellBytes);
    const auto byte = [&](std::size_t at) -> std::size_t {
      return at < kCellBytes ? static_cast<std::uint8_t>(cell[at]) : 0;
    };
    const auto id = static_cast<std::int64_t>((byte(1) & 0x1f) << 8 | byte(2));
    if (cell[0] != 'G' || id != stream_id || (byte(3) & 0x10) == 0) continue;
    std::size_t start = (byte(3) & 0x20) != 0 ? 5 + byte(4) : 4;
    if ((byte(1) & 0x40) != 0) start += 9 + byte(start + 8);
    if (start < kCellBytes) payload += cell.substr(start);
  }
}

std::string PacketPlace::packet_in(std::string_view bytes, const Framing& framing) const {
  if (stored.size == 0) return copy;
  std::string payload;
  framing.unwrap(bytes, payload);
  payload.erase(0, skipped);
  payload.resize(size);
  return payload;
}

SoundTrack SoundTrack::part(std::int64_t begin, std::int64_t end) const {
  auto first = std::ranges::upper_bound(packets, begin - kSoundLeadTime, {}, &SoundPacket::time);
  if (first != packets.begin()) --first;
  // Containers round their times, so one more is taken.
  auto last = std::ranges::upper_bound(packets, end, {}, &SoundPacket::time);
  if (last != packets.end()) ++last;
  return {codec, framing, first_packet + (first - packets.begin()), {first, std::max(first, last)}};
}

std::vector<std::int64_t> starts_of(const std::vector<VideoPacket>& packets) {
  std::vector<std::int64_t> starts(packets.size());
  std::int64_t latest = 0;
  std::int64_t earlier = 0;
  for (std::int64_t number = 0; number < std::ssize(packets); ++number) {
    if (packets[number].is_start) earlier = std::exchange(latest, number);
    starts[number] = packets[number].leads ? earlier : latest;
  }
  return starts;
}

std::int64_t end_of_frame(const std::vector<VideoPacket>& packets, std::int64_t packet) {
  const bool has_more = packet + 1 < std::ssize(packets) && packets[packet + 1].frame == kNoFrame &&
                        !packets[packet + 1].is_start;
  return has_more ? packet + 1 : packet;
}

std::int64_t VideoIndex::longest_group() const {
  std::int64_t longest = 0;
  for (std::int64_t length = 0; const VideoPacket& packet : packets) {
    length = packet.is_start ? 1 : length + 1;
    longest = std::max(longest, length);
  }
  return longest;
}

std::vector<VideoIndex> VideoIndex::sections(std::int64_t frames) const {
  const std::vector<std::int64_t> starts = starts_of(packets);
  std::vector<std::int64_t> firsts((end_frame() + frames - 1) / frames, INT64_MAX);
  std::vector<std::int64_t> lasts(firsts.size());
  for (std::int64_t number = 0; number < std::ssize(packets); ++number) {
    if (packets[number].frame == kNoFrame) continue;
    const std::int64_t section = packets[number].frame / frames;
    firsts[section] = std::min(firsts[section], starts[number]);
    lasts[section] = end_of_frame(packets, number);
  }
  std::vector<VideoIndex> all;
  for (std::int64_t section = 0; section < std::ssize(firsts); ++section) {
    const std::int64_t begin = section * frames;
    const std::int64_t end = std::min(begin + frames, end_frame());
    all.push_back({identity,
                   codec,
                   framing,
                   firsts[section],
                   {packets.begin() + firsts[section], packets.begin() + lasts[section] + 1},
                   begin,
                   {times.begin() + begin, times.begin() + end + 1},
                   sound.part(times[begin], times[end])});
  }
  return all;
}

std::string VideoIndex::serialize() const {
  RowWriter out;
  out.add(static_cast<std::int64_t>(identity));
  codec.write(out);
  out.add(framing.cell_bytes).add(framing.stream_id).add(first_packet).add(first_frame);
  Running offset;
  Running frame;
  out.add(std::ssize(packets));
  for (const VideoPacket& packet : packets) {
    write_place(packet.place, framing, offset, out);
    frame.write(packet.frame, out);
    out.add((packet.is_start ? 1 : 0) | (packet.is_spare ? 2 : 0) | (packet.leads ? 4 : 0));
  }
  Running time;
  out.add(std::ssize(times) - 1);
  for (const std::int64_t value : times) time.write(value, out);
  write_sound(sound, out);
  return std::move(out.bytes);
}

VideoIndex VideoIndex::parse(std::string_view bytes) {
  RowReader in(bytes);
  VideoIndex index{.identity = static_cast<std::uint64_t>(in.number()),
                   .codec = Codec::read(in),
                   .framing = read_framing(in),
                   .first_packet = in.count(limits::kVideoPackets),
                   .first_frame = in.count(limits::kVideoPackets),
                   .times = {}};
  Running offset;
  Running frame;
  for (std::int64_t left = in.count(limits::kVideoPackets); left > 0; --left) {
    VideoPacket& packet = index.packets.emplace_back(
        VideoPacket{read_place(index.framing, offset, in), frame.read(in)});
    const std::int64_t flags = in.count(7);
    packet.is_start = (flags & 1) != 0;
    packet.is_spare = (flags & 2) != 0;
    packet.leads = (flags & 4) != 0;
  }
  Running time;
  for (std::int64_t left = in.count(limits::kVideoPackets); left >= 0; --left)
    index.times.push_back(time.read(in));
  index.sound = read_sound(in);
  return index;
}

}  // namespace headrace::video
