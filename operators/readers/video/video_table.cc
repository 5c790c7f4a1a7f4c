#include "operators/readers/video/video_table.h"

#include <fmt/format.h>

#include <set>

#include "formats/video/scan.h"

namespace headrace {
namespace {

constexpr std::int64_t kLeastSectionFrames = 256;

void read_packets(const ShardSet& shards, std::size_t shard, video::ClipPlan plan,
                  RecordReads& reads, const UseClip& use) {
  std::vector<RecordReads::Part> parts;
  std::int64_t bytes = 0;
  for (const auto [offset, size] : plan.spans()) {
    parts.push_back({offset, size});
    bytes += size;
  }
  if (const std::int64_t most = reads.sample().node().integer("max_file_bytes"); bytes > most)
    throw SampleError(fmt::format("the clip has {} bytes; the limit is {}", bytes, most));
  const std::size_t first_read = reads.size();
  reads.add_parts(shards.open(shard), parts);
  reads.sample().counters().add("video_bytes", bytes);
  reads.then([plan = std::move(plan), parts, first_read, &reads, use] {
    use(plan, [&](video::ByteSpan span) {
      const auto part =
          std::prev(std::ranges::upper_bound(parts, span.offset, {}, &RecordReads::Part::offset));
      return reads[first_read + (part - parts.begin())].chars().substr(span.offset - part->offset,
                                                                       span.size);
    });
  });
}

}  // namespace

Timeline Timeline::of(const ShardSet& shards, std::size_t shard) {
  RowReader in(shards.summary(shard).findings);
  Timeline timeline{in.count(limits::kVideoPackets), in.count(INT64_MAX), std::string(in.text()),
                    std::max<std::int64_t>(in.number(), 1)};
  while (!in.is_over()) timeline.section_times.push_back(in.number());
  return timeline;
}

std::int64_t Timeline::section_of(std::int64_t place, bool is_time) const {
  if (!is_time) return place / section_frames;
  return std::max<std::int64_t>(
      std::ranges::upper_bound(section_times, place) - section_times.begin() - 1, 0);
}

void index_video(ShardScan& scan, bool with_sound) {
  video::Scan found;
  try {
    found = video::scan_video(scan.source, with_sound);
  } catch (const SampleError& error) {
    found.damage = error.what();
  }
  const video::VideoIndex& index = found.index;
  // A section repeats the packets from the last start on, so it is at least as long as those.
  const std::int64_t frames = std::max(kLeastSectionFrames, index.longest_group());
  RowWriter findings;
  findings.add(index.end_frame()).add(index.times.back()).add_text(found.damage).add(frames);
  for (const video::VideoIndex& section : index.sections(frames)) {
    scan.rows.push_back(section.serialize());
    findings.add(section.times.front());
  }
  if (scan.rows.empty()) scan.rows.emplace_back();
  scan.summary.findings = std::move(findings.bytes);
  scan.summary.fingerprint = fmt::format("{:x}", index.identity);
}

std::int64_t first_frame_from(const ShardSet& shards, std::size_t shard, std::int64_t time) {
  const auto section = video::VideoIndex::parse(
      shards.row_now({shard, Timeline::of(shards, shard).section_of(time, true)}));
  const std::vector<std::int64_t>& times = section.times;
  return section.first_frame +
         (std::lower_bound(times.begin(), times.end() - 1, time) - times.begin());
}

void read_clip(const ShardSet& shards, std::size_t shard, video::Wish wish, RecordReads& reads,
               UseClip use) {
  const Timeline timeline = Timeline::of(shards, shard);
  std::set<std::int64_t> rows;
  for (const std::int64_t place : wish.places) {
    if (place != video::kNoFrame) rows.insert(timeline.section_of(place, wish.are_times));
  }
  for (std::int64_t row = *rows.begin(); wish.has_sound && row < *rows.rbegin(); ++row)
    rows.insert(row);
  struct Pending {
    std::vector<video::VideoIndex> sections;
    std::size_t left;
    video::Wish wish;
    UseClip use;
  };
  const auto pending = std::make_shared<Pending>(Pending{
      std::vector<video::VideoIndex>(rows.size()), rows.size(), std::move(wish), std::move(use)});
  for (std::size_t place = 0; const std::int64_t row : rows) {
    shards.with_row({shard, row}, reads, [=, &shards, &reads](std::string_view bytes) {
      pending->sections[place] = video::VideoIndex::parse(bytes);
      if (--pending->left == 0)
        read_packets(shards, shard, {std::move(pending->sections), pending->wish}, reads,
                     pending->use);
    });
    ++place;
  }
}

}  // namespace headrace
