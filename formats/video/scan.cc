#include "formats/video/scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/hash.h"
#include "formats/video/bitstream.h"
#include "formats/video/container.h"
#include "formats/video/frame_decoder.h"
#include "formats/video/sound_scan.h"

namespace headrace::video {
namespace {

constexpr std::int64_t kUsualFrameTime = kSecond / 25;

// What the container says of a packet.
struct Stamp {
  std::optional<std::int64_t> shown{};
  std::optional<std::int64_t> decoded{};
  std::int64_t duration = 0;
  bool is_hidden = false;  // By an edit list.
};

Stamp stamp_of(const AVPacket& packet, const AVStream& stream) {
  const auto time = [&](std::int64_t ticks) {
    return ticks == AV_NOPTS_VALUE ? std::nullopt : std::optional(time_of(ticks, stream));
  };
  return {time(packet.pts), time(packet.dts), time_of(packet.duration, stream),
          (packet.flags & AV_PKT_FLAG_DISCARD) != 0};
}

const AVStream& open_video(Container& container) {
  if (container.kind() > Container::Kind::transport)
    throw SampleError("it is not an MP4, MOV, MKV, WebM, AVI or MPEG-TS file");
  container.open();
  const AVStream* stream = container.choose(AVMEDIA_TYPE_VIDEO);
  if (stream == nullptr) throw SampleError("it has no video track");
  return *stream;
}

bool rises(const std::vector<std::optional<std::int64_t>>& times) {
  return std::ranges::count(times, std::optional<std::int64_t>()) == 0 &&
         std::ranges::adjacent_find(times, std::greater_equal()) == times.end();
}

class Scanner {
 public:
  Scanner(const ByteSource& source, bool with_sound) : source_(source) {
    const bool is_regular = read_packets(with_sound);
    if (packets().empty()) throw SampleError(damage_.empty() ? "it has no frames" : damage_);
    if (!is_regular || !order_by_times()) order_by_decoding();
    if (!damage_.empty()) drop_last_frames();
    mark_leading_packets();
    std::erase_if(order_, [this](std::int64_t number) { return stamps_[number].is_hidden; });
    if (order_.empty())
      throw SampleError(damage_.empty() ? "none of its frames can be decoded" : damage_);
    for (std::int64_t frame = 0; const std::int64_t number : order_)
      packets()[number].frame = frame++;
    time_frames();
  }

  Scan take() { return {std::move(index_), std::move(damage_)}; }

 private:
  std::vector<VideoPacket>& packets() { return index_.packets; }

  // Returns false if the packets show that their times do not number the frames.
  bool read_packets(bool with_sound) {
    Container container(source_);
    const AVStream& stream = open_video(container);
    const AVStream* sound = with_sound ? container.choose(AVMEDIA_TYPE_AUDIO) : nullptr;
    BitstreamSurvey survey(codec_of(stream));
    index_.framing = container.framing_of(stream);
    const Framing sound_framing = sound != nullptr ? container.framing_of(*sound) : Framing();
    if (sound != nullptr) sound_.emplace(*sound, sound_framing);
    FileBlocks& file = container.file();
    CellWatch cells(file, index_.framing);
    Hasher hasher;
    bool starts_cleanly = false;
    while (const AVPacket* packet = container.next()) {
      const std::string_view bytes = bytes_of(*packet);
      if (sound_ && packet->stream_index != stream.index) {
        sound_->add(*packet, bytes,
                    file.locate(bytes, packet->pos, sound_framing, sound_->last_place()));
        continue;
      }
      VideoPacket found = survey.add(*packet);
      found.place = file.locate(bytes, packet->pos, index_.framing,
                                packets().empty() ? PacketPlace() : packets().back().place);
      if (!cells.reaches(found)) {
        damage_ = "some of its packets are lost";
        break;
      }
      if (packets().empty()) starts_cleanly = found.is_start;
      if (!found.is_start && useless_ == std::ssize(packets()) &&
          stream.codecpar->codec_id == AV_CODEC_ID_HEVC)
        ++useless_;
      packets().push_back(std::move(found));
      stamps_.push_back(stamp_of(*packet, stream));
      hasher.add_text(bytes).add_number(packet->pts).add_number(packet->flags);
    }
    if (damage_.empty()) damage_ = container.damage();
    if (damage_.empty() && !cells.reaches_end()) damage_ = "the file is truncated";
    if (container.kind() == Container::Kind::transport) join_recordings();
    index_.codec = survey.finish(packets());
    RowWriter codec;
    index_.codec.write(codec);
    index_.identity = hash64(hasher.add_text(codec.bytes).hex());
    has_b_frames_ = survey.has_b_frames();
    return survey.has_frame_per_packet() && starts_cleanly;
  }

  // Files of MPEG-TS can be joined as they are, and time then jumps back. Each is moved to follow
  // the one before it.
  void join_recordings() {
    std::int64_t last_decoded = INT64_MIN;
    std::int64_t last_shown = 0;
    std::int64_t step = kUsualFrameTime;
    for (Stamp& stamp : stamps_) {
      if (!stamp.shown) continue;
      const std::int64_t decoded = stamp.decoded.value_or(*stamp.shown);
      if (decoded < last_decoded) {
        shifts_.push_back(last_shown + step - *stamp.shown);
      } else if (last_decoded != INT64_MIN && decoded > last_decoded) {
        step = std::min(decoded - last_decoded, kSecond);
      }
      last_decoded = decoded;
      *stamp.shown += shifts_.back();
      stamp.decoded = decoded + shifts_.back();
      last_shown = std::max(last_shown, *stamp.shown);
    }
  }

  // Returns false unless the times are all there, differ, and agree with the stream.
  bool order_by_times() {
    std::vector<std::int64_t> times;
    std::int64_t latest = INT64_MIN;
    for (std::size_t number = 0; number < stamps_.size(); ++number) {
      const Stamp& stamp = stamps_[number];
      // AVI has only the times of decoding.
      const std::optional<std::int64_t> time =
          stamp.shown || has_b_frames_ ? stamp.shown : stamp.decoded;
      if (!time) return false;
      times.push_back(*time);
      if (stamp.is_hidden) continue;
      // What comes before the first key frame may or may not be decodable.
      if (*time < times.front() || (packets()[number].is_start && *time <= latest)) return false;
      latest = std::max(latest, *time);
    }
    // Raw streams that were put into a container are stamped in the order of decoding.
    if (has_b_frames_ && std::ranges::is_sorted(times)) return false;
    order_.resize(times.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](std::int64_t number) { return times[number]; });
    std::vector<std::optional<std::int64_t>> shown;
    for (const std::int64_t number : order_) {
      if (!stamps_[number].is_hidden) shown.emplace_back(times[number]);
    }
    return rises(shown);
  }

  void order_by_decoding() {
    order_.clear();
    Container container(source_);
    open_video(container);
    FrameDecoder decoder(index_.codec, BufferPool(), FrameDecoder::Doubtful::held_back);
    std::vector<bool> has_frame(stamps_.size());
    const auto take = [&](std::int64_t number, const Frame& /*frame*/, bool /*is_sound*/) {
      if (number < 0 || number >= std::ssize(has_frame) || has_frame[number]) return;
      has_frame[number] = true;
      order_.push_back(number);
    };
    for (std::int64_t number = 0; number < std::ssize(stamps_); ++number) {
      source_.cancellation.check();
      const AVPacket* packet = container.next();
      if (packet == nullptr) break;
      if (number < useless_) continue;
      const std::optional<std::string> fault = decoder.send(bytes_of(*packet), number, take);
      // A recording may start in the middle of a group.
      if (!fault || order_.empty()) continue;
      damage_ = *fault;
      break;
    }
    decoder.drain(take);
  }

  // The packets that are lost may hold frames that come before the last ones here. Of I0 P4 B2 B1
  // B3 P8 B6, only the frames up to 4 are certain, which are those of the packets before P8.
  void drop_last_frames() {
    if (order_.empty()) return;
    const std::int64_t last = order_.back();
    order_.erase(std::ranges::find_if(order_, [&](std::int64_t number) { return number >= last; }),
                 order_.end());
  }

  void mark_leading_packets() {
    std::vector<std::int64_t> ranks(stamps_.size(), -1);
    for (std::int64_t rank = 0; const std::int64_t number : order_) ranks[number] = rank++;
    std::int64_t start = 0;
    std::int64_t frames_so_far = 0;
    for (std::int64_t number = 0; number < std::ssize(ranks); ++number) {
      VideoPacket& packet = packets()[number];
      if (packet.is_start && ranks[number] < 0 && number > 0) packet.is_start = false;
      if (packet.is_start) start = number;
      if (ranks[number] < 0) {
        // Those that refer to what came before the file can only fail.
        packet.leads = frames_so_far < 2;
      } else {
        packet.leads =
            ranks[number] < ranks[start] && (start > useless_ || stamps_[number].is_hidden);
        ++frames_so_far;
      }
    }
  }

  void time_frames() {
    std::vector<std::optional<std::int64_t>> times;
    times.reserve(order_.size());
    for (const std::int64_t number : order_) times.push_back(stamps_[number].shown);
    if (!rises(times)) {
      // The nth frame is shown as the nth of their packets is decoded, but for a constant delay.
      std::ranges::sort(order_);
      std::ranges::transform(order_, times.begin(),
                             [&](std::int64_t number) { return stamps_[number].decoded; });
      // With B-frames, a decoder gives the first frame only for the second packet.
      if (has_b_frames_ && times.size() > 1) {
        times.erase(times.begin());
        times.emplace_back();
      }
    }
    std::int64_t duration = stamps_[order_.back()].duration;
    if (duration <= 0) duration = kUsualFrameTime;
    duration = std::min(duration, 3600 * kSecond);
    // A frame whose time is missing or goes back follows the one before it.
    index_.times = {0};
    for (std::size_t frame = 1; frame < times.size(); ++frame) {
      const std::int64_t step = times[frame].value_or(0) - times[frame - 1].value_or(0);
      const bool is_known = times[frame] && times[frame - 1] && step > 0;
      index_.times.push_back(index_.times.back() +
                             (is_known ? std::min(step, 3600 * kSecond) : duration));
    }
    const std::size_t count = index_.times.size();
    if (stamps_[order_.back()].duration <= 0 && count > 1)
      duration = index_.times[count - 1] - index_.times[count - 2];
    index_.times.push_back(index_.times.back() + duration);
    if (!sound_) return;
    for (std::int64_t& shift : shifts_) shift -= times.front().value_or(0);
    index_.sound = sound_->take_in_step(shifts_);
  }

  const ByteSource& source_;
  VideoIndex index_;
  std::string damage_;
  std::vector<Stamp> stamps_;
  std::vector<std::int64_t> shifts_{0};  // Of the times of each recording that was joined.
  std::optional<SoundScan> sound_;
  // The packets before HEVC's first key frame, of which its decoder would make grey pictures.
  std::int64_t useless_ = 0;
  bool has_b_frames_ = false;
  std::vector<std::int64_t> order_;  // The packets that give a frame, in the order of those.
};

}  // namespace

Scan scan_video(const ByteSource& source, bool with_sound) {
  if (source.size == 0) throw SampleError("the file is empty");
  return Scanner(source, with_sound).take();
}

}  // namespace headrace::video
