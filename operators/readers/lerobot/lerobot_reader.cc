#include <fmt/format.h>

#include <cmath>
#include <map>

#include "core/file.h"
#include "core/hash.h"
#include "core/system/memo.h"
#include "formats/image/image_decoder.h"
#include "formats/parquet/slices.h"
#include "formats/video/frame_images.h"
#include "kernels/expression/elementary.h"
#include "operators/families.h"
#include "operators/readers/lerobot/dataset.h"
#include "operators/readers/reader.h"
#include "operators/readers/video/video_table.h"
#include "operators/video/clip_outputs.h"

namespace headrace {
namespace {

using lerobot::Episode;
using lerobot::Feature;

// The depth, in whole millimetres, that each code of 12 bits stands for.
std::vector<float> depths_of(const Json& info) {
  const auto setting = [&](const char* name, double fallback) {
    return static_cast<double>(info[name].number().value_or(fallback));
  };
  const double least = setting("video.depth_min", 0.01);
  const double most = setting("video.depth_max", 10);
  const double shift = setting("video.shift", 3.5);
  const bool is_logarithmic = setting("video.use_log", 1) != 0;
  if (most <= least || (is_logarithmic && least + shift <= 0))
    throw GraphError("meta/info.json has an impossible range of depths");
  std::vector<float> depths(1 << 12);
  for (std::size_t code = 0; code < depths.size(); ++code) {
    const double share = static_cast<double>(code) / static_cast<double>(depths.size() - 1);
    const double metres =
        is_logarithmic
            ? (least + shift) *
                      elementary::exp(share * elementary::log((most + shift) / (least + shift))) -
                  shift
            : least + share * (most - least);
    depths[code] = static_cast<float>(std::min(std::nearbyint(1000 * metres), 65535.0));
  }
  return depths;
}

class LerobotReader final : public Reader {
 public:
  LerobotReader(const BoundNode& node, const Resources& resources)
      : Reader(node, resources),
        source_(node, storage()),
        shards_(node, storage(), source_, cancellation()) {
    for (const Feature& feature : source_.features()) {
      offsets_.push_back(lerobot::frame_offsets(feature, source_.info().fps));
      depths_.push_back(feature.kind == Feature::Kind::depth
                            ? depths_of(source_.info().json["features"][feature.key]["info"])
                            : std::vector<float>());
    }
    for (std::size_t shard = 0; shard < source_.row_file_count(); ++shard) {
      if (const ShardSummary& summary = shards_.summary(shard); summary.row_count > 0)
        shard_from_index_[RowReader(summary.findings).number()] = shard;
    }
    Hasher hasher;
    std::int64_t count = 0;
    for (const Episode& episode : source_.episodes()) {
      if (episode.length > 0) {
        place_of(episode, 0);
        place_of(episode, episode.length - 1);
      }
      ends_.push_back(count += episode.length);
      hasher.add_number(episode.number).add_number(episode.length);
    }
    Contents contents;
    contents.count = count;
    contents.fingerprint = hasher.hex();
    contents.has_urls = shards_.has_urls();
    contents.proof_details = shards_.fingerprint();
    announce(std::move(contents));
  }

 private:
  struct Place {
    const Episode& episode;
    std::int64_t frame;
  };

  // Where a value of a row goes.
  struct Target {
    int output;
    int column;
    Tensor room;  // A text has none, since its length is not known.
  };

  Place find(std::int64_t record) const {
    const std::size_t nth = std::ranges::upper_bound(ends_, record) - ends_.begin();
    return {source_.episodes()[nth], record - (nth == 0 ? 0 : ends_[nth - 1])};
  }

  ShardSet::Place place_of(const Episode& episode, std::int64_t frame) const {
    const std::int64_t index = episode.first_index + frame;
    if (auto file = shard_from_index_.upper_bound(index); file != shard_from_index_.begin()) {
      const auto [first, shard] = *--file;
      if (index - first < shards_.summary(shard).row_count) return {shard, index - first};
    }
    throw Error(fmt::format("{}: no file under data/ has frame {} of episode {}",
                            source_.info().root, frame, episode.number));
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    const auto [episode, frame] = find(record);
    SampleContext& sample = reads.sample();
    const std::vector<Feature>& features = source_.features();
    int mask_output = static_cast<int>(features.size());
    // By frame, the outputs and places that its row goes to, so that each row is fetched once.
    std::map<std::int64_t, std::vector<Target>> targets;
    for (int output = 0, column = 0; output < std::ssize(features); ++output) {
      const Feature& feature = features[output];
      std::vector<std::int64_t> frames;
      for (const std::int64_t offset : offsets_[output])
        frames.push_back(std::clamp<std::int64_t>(frame + offset, 0, episode.length - 1));
      if (!feature.offsets.empty()) {
        const std::span<bool> mask =
            sample.allocate_output(mask_output++, {std::ssize(frames)}).mutable_values<bool>();
        for (std::size_t place = 0; place < frames.size(); ++place)
          mask[place] = frames[place] != frame + offsets_[output][place];
      }
      if (!feature.is_in_rows()) {
        request_footage(episode.footage[output], frames, output, reads);
        continue;
      }
      const Shape& shape = node().outputs[output].shape;
      const Tensor all = shape.is_fixed() ? sample.allocate_output(output, shape) : Tensor();
      for (std::int64_t place = 0; place < std::ssize(frames); ++place)
        targets[frames[place]].push_back(
            {output, column, feature.offsets.empty() ? all : all.slice(place)});
      ++column;
    }
    for (auto& [wanted, of_row] : targets) {
      const ShardSet::Place place = place_of(episode, wanted);
      shards_.with_row(
          place, reads,
          [this, &reads, place, number = episode.number, index = episode.first_index + wanted,
           of_row = std::move(of_row)](std::string_view row) {
            RowReader in(row);
            if (in.number() != index || in.number() != number) {
              throw Error(fmt::format("{}: row {} is not the one that meta/episodes says",
                                      shards_.name(place.shard), place.row));
            }
            std::vector<std::string_view> values;
            while (!in.is_over()) values.push_back(in.text());
            for (const Target& target : of_row)
              give_value(values.at(target.column), target, place.shard, reads);
          });
    }
  }

  void give_value(std::string_view value, Target target, std::size_t shard,
                  RecordReads& reads) const {
    const Feature::Kind kind = source_.features()[target.output].kind;
    if (kind == Feature::Kind::text) return reads.sample().set_output(target.output, value);
    if (kind == Feature::Kind::image)
      return request_image(RowReader(value), target.room, shard, reads);
    if (kind == Feature::Kind::task) target.room = Tensor::zeros(DType::int64, {});
    if (std::ssize(value) != target.room.size_bytes())
      throw Error("the index does not fit its file");
    std::ranges::copy(std::as_bytes(std::span(value)), target.room.mutable_bytes().begin());
    if (kind != Feature::Kind::task) return;
    const std::int64_t task = target.room.values<std::int64_t>()[0];
    if (task < 0 || task >= std::ssize(source_.tasks()))
      throw SampleError(fmt::format("meta/tasks.parquet has no task {}", task));
    reads.sample().set_output(target.output, source_.tasks()[task]);
  }

  void request_image(RowReader in, const Tensor& room, std::size_t shard,
                     RecordReads& reads) const {
    const auto decode = [room, &reads](std::string_view file) {
      const std::unique_ptr<ImageDecoder> image =
          open_image({reinterpret_cast<const std::uint8_t*>(file.data()), file.size()}, {});
      checked_clip_shape({room.dtype(), room.shape()}, 1, image->extent());
      render(ImageRecipe(image->extent()), *image, ImageView::of(room), reads.sample().pool());
    };
    if (in.number() == static_cast<int>(lerobot::Dataset::ImagePlace::here))
      return decode(in.text());
    const auto slice = parquet::Slice::read(in);
    if (slice.size > node().integer("max_file_bytes"))
      throw SampleError(fmt::format("an image has {} bytes, over `max_file_bytes`", slice.size));
    reads.add_parts(shards_.open(shard), {{slice.stored.offset, slice.stored.size}});
    reads.then([slice, decode, part = reads.size() - 1, &reads] {
      std::string file(slice.size, '\0');
      slice.unpack(reads[part].chars(), file);
      decode(file);
    });
  }

  // A frame's time is worked out from its number, in double, and its middle is asked for. So no
  // rounding in the file or the metadata can give its neighbour.
  void request_footage(const Episode::Footage& footage, const std::vector<std::int64_t>& frames,
                       int output, RecordReads& reads) const {
    const double fps = source_.info().fps;
    const auto time_of = [=](double frame) { return footage.start_seconds + frame / fps; };
    const Timeline timeline = Timeline::of(shards_, footage.shard);
    video::Wish wish{.are_times = true};
    for (const double frame : frames)
      wish.places.push_back(std::llround(time_of(frame + 0.5) * video::kSecond));
    if (std::ranges::max(wish.places) >= timeline.duration) {
      throw SampleError(fmt::format("{}: {}", shards_.name(footage.shard),
                                    timeline.damage.empty()
                                        ? fmt::format("has only {} frames", timeline.frame_count)
                                        : fmt::format("is damaged from frame {} on: {}",
                                                      timeline.frame_count, timeline.damage)));
    }
    read_clip(shards_, footage.shard, std::move(wish), reads,
              [=, this, &reads](const video::ClipPlan& plan, const auto& view) {
                for (std::size_t place = 0; place < frames.size(); ++place) {
                  const double wanted = time_of(static_cast<double>(frames[place]));
                  if (std::abs(plan.times()[place] - wanted) * fps > 0.5) {
                    throw SampleError(fmt::format("{}: has no frame at {:.4f} s",
                                                  shards_.name(footage.shard), wanted));
                  }
                }
                depths_[output].empty()
                    ? give_frames(plan.pack(view), output, decoders_, reads.sample())
                    : give_depths(plan.pack(view), output, reads.sample());
              });
  }

  void give_depths(std::string_view bytes, int output, SampleContext& sample) const {
    const auto clip = video::PackedClip::parse(bytes);
    video::ClipDecoder decoder(clip, decoders_, sample.pool());
    const TensorSpec& spec = node().outputs[output];
    const std::vector<float>& depths = depths_[output];
    float* next = sample.allocate_output(output, spec.shape).mutable_values<float>().data();
    for (const std::int64_t frame : clip.frames) {
      const ImageView codes = video::first_plane_of(decoder.take(frame));
      checked_clip_shape(spec, std::ssize(clip.frames), codes.extent);
      if (codes.dtype != DType::uint16) throw SampleError("its depths have only 8 bits");
      for (std::int64_t y = 0; y < codes.extent.height; ++y) {
        const auto* row = reinterpret_cast<const std::uint16_t*>(codes.at(0, y));
        next = std::transform(row, row + codes.extent.width, next, [&](std::uint16_t code) {
          return depths[std::min<std::size_t>(code, depths.size() - 1)];
        });
      }
    }
  }

  std::string record_name(std::int64_t record) const override {
    const auto [episode, frame] = find(record);
    return fmt::format("{}, episode {}, frame {}", source_.info().root, episode.number, frame);
  }

  lerobot::Dataset source_;
  ShardSet shards_;
  // These two are by feature.
  std::vector<std::vector<std::int64_t>> offsets_;
  std::vector<std::vector<float>> depths_;
  std::map<std::int64_t, std::size_t> shard_from_index_;  // By the `index` of its first row.
  std::vector<std::int64_t> ends_;  // The frames in each episode and those before it.
  mutable video::IdleDecoders decoders_;
};

void fill_in_feature_types(BoundNode& node) {
  if (!node.has("file_root") || node.has("types")) return;
  const std::string& root = node.text("file_root");
  const auto look = [&] { return lerobot::Info(Storage(), root); };
  // Debug mode builds the graph again for every step, which a server should not feel.
  static Memo<std::string, lerobot::Info> of_urls(16);
  try {
    const lerobot::Info info = is_url(root) ? *of_urls.get(root, look) : look();
    std::vector<std::string> types;
    for (const std::string& key : node.list<std::string>("keys"))
      types.push_back(info.type_of(key));
    node.vertex.arguments["types"] = types;
  } catch (const UnreadableFile& error) {
    throw GraphError(fmt::format("{}; if only nodes have the files, give 'types'", error.what()));
  }
}

std::vector<TensorSpec> infer_lerobot(const BoundNode& node) {
  const std::vector<Feature> features = lerobot::features_of(node);
  std::vector<TensorSpec> specs;
  specs.reserve(2 * features.size());
  for (const Feature& feature : features)
    specs.push_back(feature.kind == Feature::Kind::video ? packed_or(node, feature.spec())
                                                         : feature.spec());
  for (const Feature& feature : features) {
    if (!feature.offsets.empty()) specs.push_back({DType::boolean, {std::ssize(feature.offsets)}});
  }
  return specs;
}

}  // namespace

void add_lerobot_reader(Registry& registry) {
  registry.add<LerobotReader>(reader_schema(with_packed_frames({
      .name = "readers.lerobot",
      .doc = "Reads the frames of a LeRobot v3 dataset. It has an output for each key, and then a "
             "mask `KEY_is_pad` for each that has a window. Cameras give uint8 with layout HWC, or "
             "FHWC for a window.",
      .tolerance = "LeRobot, exactly, and within 1 on average for videos",
      .name_outputs = lerobot::name_outputs,
      .arguments =
          {arg::text("file_root", "The folder or URL that has `meta/info.json`.")
               .required()
               .location(),
           arg::texts("keys", "The features to give, and `task` for its text.").required(),
           arg::texts("delta_timestamps", "Windows in seconds, each as `action=-0.1,0,0.1`."),
           arg::texts("delta_frames", "Windows in frames, each as `action=-4,0..15`."),
           arg::integers("episodes", "The numbers of the episodes to read; by default all.")
               .at_least(0),
           arg::texts("types",
                      "For each key, such as `float32 6` or `video 480 640`. By default "
                      "`meta/info.json` tells them."),
           index_root_argument()},
      .look_at_data = fill_in_feature_types,
      .infer = infer_lerobot,
  })));
}

}  // namespace headrace
