#include <fmt/format.h>

#include <cmath>
#include <unordered_map>

#include "core/hash.h"
#include "core/system/parallel.h"
#include "operators/families.h"
#include "operators/readers/listing/file_set.h"
#include "operators/readers/video/video_table.h"
#include "operators/video/clip_outputs.h"
#include "operators/video/clip_sampling.h"

namespace headrace {
namespace {

class VideoIndexer final : public Indexer {
 public:
  VideoIndexer(const BoundNode& node, const Storage& storage, const Cancellation& cancellation)
      : node_(node), files_(node, storage, cancellation, ListColumns::label_and_times) {}

  FileSet& files() { return files_; }
  // A list may name a video many times.
  std::size_t shard_of(std::int64_t entry) const { return shards_[entry]; }

  std::vector<std::string> paths(const BoundNode& node) const override {
    if (node.has("file_list")) return {node.text("file_list")};
    return {node.has("files") ? files_.location(0) : node.text("file_root")};
  }
  std::vector<std::string> find(FolderListings& /*listings*/, const std::string& /*pattern*/,
                                LeftOut& /*left_out*/) override {
    std::vector<std::string> locations;
    std::unordered_map<std::string_view, std::int32_t> known;
    for (std::int64_t entry = 0; entry < files_.size(); ++entry) {
      const auto [found, is_new] = known.emplace(files_.table.path(files_.table.entries[entry]),
                                                 static_cast<std::int32_t>(locations.size()));
      if (is_new) locations.push_back(files_.location(entry));
      if (std::ssize(locations) > limits::kShards)
        throw GraphError(fmt::format("it has more than the limit of {} videos", limits::kShards));
      shards_.push_back(found->second);
    }
    return locations;
  }
  std::string settings() const override {
    return settings_of(node_, {"enable_audio"}) + kVideoTableVersion;
  }
  void index(ShardScan& scan) const override { index_video(scan, node_.flag("enable_audio")); }

 private:
  const BoundNode& node_;
  FileSet files_;
  std::vector<std::int32_t> shards_;
};

class VideoReader final : public Reader {
 public:
  VideoReader(const BoundNode& node, const Resources& resources)
      : Reader(node, resources),
        sampling_(node),
        indexer_(node, storage(), cancellation()),
        files_(indexer_.files()),
        shards_(node, storage(), indexer_, cancellation()),
        entries_(files_.size()) {
    visit_in_parallel(entries_.size(), [this](std::size_t entry) {
      cancellation().check();
      entries_[entry] = measure(static_cast<std::int64_t>(entry));
    });
    LeftOut left_out;
    Hasher hasher;
    hasher.add_text(files_.fingerprint);
    std::int64_t count = 0;
    for (std::int64_t number = 0; Entry & entry : entries_) {
      hasher.add_number(entry.span.first).add_number(entry.span.places);
      if (entry.clips == 0 && !entry.is_damaged) {
        left_out.add("video(s) that are too short for a clip, which `pad_mode` would fill up",
                     files_.location(number));
      }
      ends_.push_back(count += entry.clips + (entry.is_damaged ? 1 : 0));
      ++number;
    }
    const std::int64_t too_short = left_out.report(node.vertex.describe());
    Contents contents;
    contents.count = count;
    contents.fingerprint = hasher.hex();
    contents.has_urls = shards_.has_urls();
    contents.run_length = node.integer("clips_together");
    contents.class_names = std::move(files_.table.class_names);
    contents.ignored_entries = files_.table.ignored_entries + too_short;
    contents.proof_details = shards_.fingerprint();
    announce(std::move(contents));
  }

 private:
  // A line of the list. If its video is damaged, one bad sample follows its clips, and stands for
  // all that are lost.
  struct Entry {
    ClipSampling::Span span{};
    std::int64_t clips = 0;
    bool is_damaged = false;
  };

  Entry measure(std::int64_t entry) const {
    const std::size_t shard = indexer_.shard_of(entry);
    const Timeline timeline = Timeline::of(shards_, shard);
    const auto [start, end] =
        files_.table.times.empty() ? FileTable::Times() : files_.table.times[entry];
    // As in DALI's lists, a time below 0 counts from the end, and so does an end of 0.
    const auto time = [&](double seconds, bool is_from_end) {
      return std::clamp<std::int64_t>(
          std::llround(seconds * video::kSecond) + (is_from_end ? timeline.duration : 0), 0,
          timeline.duration);
    };
    const std::int64_t begin_time = time(start, start < 0);
    const std::int64_t end_time = time(end, end <= 0);
    const bool is_damaged =
        !timeline.damage.empty() && (start < 0 || end <= 0 || end_time == timeline.duration);
    if (is_damaged && (timeline.frame_count == 0 || start < 0 || !sampling_.starts_at_first()))
      return {.is_damaged = true};

    const auto frame = [&](std::int64_t at) {
      if (at == 0 || at == timeline.duration) return at == 0 ? 0 : timeline.frame_count;
      return first_frame_from(shards_, shard, at - ClipSampling::kTimeSlack);
    };
    ClipSampling::Span span = sampling_.span_of_times(begin_time, end_time);
    if (!sampling_.has_rate()) {
      span.first = frame(begin_time);
      span.places = std::max<std::int64_t>(frame(end_time) - span.first, 0);
    }
    // Padding must not stand in for frames that are lost.
    return {span, is_damaged ? sampling_.whole_clip_count(span) : sampling_.clip_count(span),
            is_damaged};
  }

  std::int64_t entry_of(std::int64_t record) const {
    return std::ranges::upper_bound(ends_, record) - ends_.begin();
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    const std::int64_t entry = entry_of(record);
    const std::int64_t nth = record - (entry == 0 ? 0 : ends_[entry - 1]);
    const std::size_t shard = indexer_.shard_of(entry);
    SampleContext& sample = reads.sample();
    if (nth == entries_[entry].clips) {
      const Timeline timeline = Timeline::of(shards_, shard);
      if (timeline.frame_count == 0) throw SampleError("cannot read the video: " + timeline.damage);
      throw SampleError(
          fmt::format("it is damaged from frame {} on: {}", timeline.frame_count, timeline.damage));
    }
    sample.set_output<std::int32_t>(1, {1}, std::array{files_.table.entries[entry].label});
    read_clip(shards_, shard, sampling_.wish(entries_[entry].span, nth, sample.random()), reads,
              [this, &sample](const auto& plan, const auto& view) {
                give_clip(plan, view, 1, decoders_, sample);
              });
  }

  std::string record_name(std::int64_t record) const override {
    return files_.location(entry_of(record));
  }
  std::vector<std::string> files_of(std::int64_t record) const override {
    return {record_name(record)};
  }

  ClipSampling sampling_;
  VideoIndexer indexer_;
  FileSet& files_;
  ShardSet shards_;
  std::vector<Entry> entries_;
  std::vector<std::int64_t> ends_;  // The records of each entry and those before it.
  mutable video::IdleDecoders decoders_;
};

std::vector<TensorSpec> infer_video_reader(const BoundNode& node) {
  check_file_set_arguments(node);
  const ClipSampling checked(node);
  return infer_clip_outputs(node, node.integer("sequence_length"), {class_label_spec()});
}

}  // namespace

std::unique_ptr<Indexer> make_video_indexer(const BoundNode& node, const Storage& storage) {
  return std::make_unique<VideoIndexer>(node, storage, Cancellation());
}

void add_video_reader(Registry& registry) {
  std::vector<ArgumentSpec> arguments =
      ClipSampling::arguments("every", "`every` takes all clips of a video, one for each `step`.");
  arguments.front().required = true;
  arguments.insert(
      arguments.end(),
      {arg::integer("step", "The distance between clips. -1 is `sequence_length * stride`.", -1)
           .within(-1, limits::kVideoPackets),
       arg::flag("pad_sequences",
                 "Also gives the clips that run past the end, by default with black."),
       arg::integer(
           "clips_together",
           "A shuffle keeps this many clips in a row together, so that they share a decode. "
           "It should divide the batch size.",
           1)
           .within(1, limits::kBatchSize),
       index_root_argument()});
  for (ArgumentSpec& argument : file_set_arguments(
           {"*.mp4", "*.m4v", "*.mov", "*.mkv", "*.webm", "*.avi", "*.ts", "*.mts", "*.m2ts"})) {
    if (argument.name == "file_list")
      argument.doc =
          "A text file with a path, a label, and perhaps a start and an end in seconds on each "
          "line.";
    arguments.push_back(std::move(argument));
  }
  registry.add<VideoReader>(reader_schema(with_clip_outputs({
      .name = "readers.video",
      .doc = "Reads clips and their labels from class folders, a flat folder or a list of videos. "
             "`frames` is RGB with layout FHWC. The page on video has the formats.",
      .tolerance = "TorchCodec, within 1 on average",
      .outputs = {"frames", "label"},
      .arguments = arguments,
      .renamed_arguments = {{"filenames", "files"}},
      .infer = infer_video_reader,
  })));
}

}  // namespace headrace
