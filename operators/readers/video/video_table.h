#pragma once

#include <functional>
#include <string>
#include <vector>

#include "formats/video/clip.h"
#include "operators/readers/shards/shard_set.h"

// A video as a shard. Each row of its table is a section of its index, so a clip of a video that
// lasts for hours still takes only a small read of the index, and then one of the file.
namespace headrace {

// The findings of such a table.
struct Timeline {
  static Timeline of(const ShardSet& shards, std::size_t shard);

  std::int64_t section_of(std::int64_t place, bool is_time) const;

  std::int64_t frame_count = 0;  // 0 if nothing of the file can be used.
  std::int64_t duration = 0;
  std::string damage{};  // What is wrong after those frames, or nothing.
  std::int64_t section_frames = 1;
  std::vector<std::int64_t> section_times{};  // When each starts.
};

// For Indexer::settings. It changes when the form of the rows or the findings does.
inline constexpr const char* kVideoTableVersion = " video table 1";

// A video that is bad gets a table too, since it must become a bad sample and not stop the job.
void index_video(ShardScan& scan, bool with_sound);

// The first frame that is shown at `time` or later, or else the count of frames. It waits.
std::int64_t first_frame_from(const ShardSet& shards, std::size_t shard, std::int64_t time);

using UseClip = std::function<void(const video::ClipPlan&, const video::ClipPlan::ViewBytes&)>;
// Adds the reads for a clip, and calls `use` when they are done.
void read_clip(const ShardSet& shards, std::size_t shard, video::Wish wish, RecordReads& reads,
               UseClip use);

}  // namespace headrace
