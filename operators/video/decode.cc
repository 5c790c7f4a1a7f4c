#include <fmt/format.h>

#include "formats/video/frame_images.h"
#include "formats/video/scan.h"
#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/video/clip_outputs.h"
#include "operators/video/clip_sampling.h"

namespace headrace {
namespace {

// More would leave threads without work, and hold many frames at once.
constexpr std::size_t kLargestBundle = 8;
constexpr std::int64_t kMostBundledPixels = 150'000'000;

using Frames = std::map<std::int64_t, video::SharedFrame>;

class DecodeClip final : public ImageOperator {
 public:
  explicit DecodeClip(const BoundNode& node) : ImageOperator(node), spec_(node.outputs[0]) {}

  // Clips whose packets overlap.
  std::vector<Bundle> find_bundles(const Batch& input) const override {
    std::vector<std::pair<video::PackedClip::Reach, std::size_t>> clips;
    for (std::size_t place = 0; place < input.size(); ++place) {
      if (input.samples[place].gap) continue;
      if (const auto reach = video::PackedClip::reach_of(input[place].chars()))
        clips.emplace_back(*reach, place);
    }
    std::ranges::sort(clips, {}, [](const auto& clip) {
      return std::pair(clip.first.video, clip.first.first_packet);
    });
    std::vector<Bundle> bundles;
    video::PackedClip::Reach so_far;
    for (const auto& [reach, place] : clips) {
      if (bundles.empty() || bundles.back().places.size() == kLargestBundle ||
          reach.video != so_far.video || reach.first_packet > so_far.last_packet ||
          so_far.pixels + reach.pixels > kMostBundledPixels) {
        bundles.emplace_back();
        so_far = {reach.video};
      }
      so_far.pixels += reach.pixels;
      so_far.last_packet = std::max(so_far.last_packet, reach.last_packet);
      bundles.back().places.push_back(place);
    }
    std::erase_if(bundles, [](const Bundle& bundle) { return bundle.places.size() < 2; });
    return bundles;
  }

  std::vector<std::unique_ptr<ImageSource>> open_frames(SampleContext& sample) const override {
    const auto clip = video::PackedClip::parse(sample.input(0).chars());
    const Frames* shared = frames_of_bundle(sample);
    std::vector<std::unique_ptr<ImageSource>> images =
        shared != nullptr ? images_of(clip, spec_.dtype,
                                      [shared](std::int64_t frame) { return shared->at(frame); })
                          : decode_images(clip, spec_.dtype, decoders_, sample.pool());
    checked_clip_shape(spec_, std::ssize(images), images.front()->extent());
    shared != nullptr ? sample.counters().add("video_clips_shared")
                      : sample.counters().add("video_packets", std::ssize(clip.pieces));
    return images;
  }
  void extend(ImageRecipe& /*recipe*/, SampleContext& /*sample*/) const override {}

 private:
  // The first sample of a bundle decodes for all. If that meets damage, each decodes for itself, so
  // that whether a clip is bad never depends on the others of its step.
  const Frames* frames_of_bundle(const SampleContext& sample) const {
    Bundle* bundle = sample.bundle();
    if (bundle == nullptr) return nullptr;
    if (sample.index() == bundle->places.front() && !bundle->kept) {
      try {
        auto all = video::PackedClip::parse(sample.input(0).chars());
        for (const std::size_t place : std::span(bundle->places).subspan(1)) {
          const auto clip = video::PackedClip::parse(sample.input_of(place).chars());
          all.frames.insert(all.frames.end(), clip.frames.begin(), clip.frames.end());
          merge_pieces(all.pieces, clip.pieces);
        }
        sample.counters().add("video_packets", std::ssize(all.pieces));
        bundle->kept = std::make_shared<Frames>(
            video::ClipDecoder(std::move(all), decoders_, sample.pool()).take_all());
      } catch (const SampleError&) {
        return nullptr;
      }
    }
    return static_cast<const Frames*>(bundle->kept.get());
  }

  TensorSpec spec_;
  mutable video::IdleDecoders decoders_;
};

std::vector<TensorSpec> infer_clip(const BoundNode& node) {
  expect_file_bytes(node);
  const std::vector<std::int64_t> shape = node.list<std::int64_t>("shape");
  if (shape.size() < 3 || shape.size() > 4 || shape.back() != 3)
    throw GraphError("argument 'shape' must be that of FHWC or HWC, with 3 channels");
  return {{dtype_named(node.text("dtype")), Shape(shape), shape.size() == 4 ? "FHWC" : "HWC"}};
}

class DecodeVideo final : public Operator {
 public:
  explicit DecodeVideo(const BoundNode& node) : sampling_(node) {}

  void run(SampleContext& sample) const override {
    const BoundNode& node = sample.node();
    const std::string_view file = sample.input(0).chars();
    auto [index, damage] = video::scan_video(ByteSource::of(file), node.flag("enable_audio"));
    const std::int64_t start = sample.integer("start_frame");
    const ClipSampling::Span span =
        sampling_.after(sampling_.has_rate() ? sampling_.span_of_times(0, index.times.back())
                                             : ClipSampling::Span{0, index.end_frame()},
                        start);
    std::vector<std::int64_t> places;
    if (node.has("frames")) {
      for (const double place : sample.numbers("frames")) places.push_back(std::llround(place));
    }
    const std::int64_t needed = places.empty() ? sampling_.reach() : std::ranges::max(places) + 1;
    const bool needs_all =
        !sampling_.starts_at_first() || (places.empty() && !node.has("sequence_length"));
    if (!damage.empty() && (needs_all || needed > span.places))
      throw SampleError(
          fmt::format("it is damaged from frame {} on: {}", index.end_frame(), damage));
    if (span.places == 0)
      throw SampleError(fmt::format("it has {} frames, and so ends before `start_frame`, {}",
                                    index.end_frame(), start));
    if (places.empty() && sampling_.clip_count(span) == 0) {
      throw SampleError(fmt::format(
          "it has {} frames from frame {} on, but the clip takes {}; `pad_mode` can fill it up",
          span.places, start, needed));
    }
    std::vector<video::VideoIndex> whole;
    whole.push_back(std::move(index));
    const video::ClipPlan plan(std::move(whole), places.empty()
                                                     ? sampling_.wish(span, 0, sample.random())
                                                     : sampling_.wish_for(span, places));
    give_clip(
        plan, [&](video::ByteSpan bytes) { return file.substr(bytes.offset, bytes.size); }, 0,
        decoders_, sample);
  }

 private:
  ClipSampling sampling_;
  mutable video::IdleDecoders decoders_;
};

std::vector<TensorSpec> infer_video(const BoundNode& node) {
  expect_file_bytes(node);
  const ClipSampling checked(node);
  for (const char* other : {"sequence_length", "stride", "start_frame"})
    node.exclude_each_other({"frames", other});
  std::int64_t count = node.has("sequence_length") ? node.integer("sequence_length") : kVaries;
  if (node.has("frames") && !node.is_per_sample("frames"))
    count = std::ssize(node.list<std::int64_t>("frames"));
  return infer_clip_outputs(node, count);
}

}  // namespace

void add_video_decoders(Registry& registry) {
  std::vector<ArgumentSpec> arguments =
      ClipSampling::arguments("first", "`first` takes the clip at the start.");
  arguments.insert(arguments.end(),
                   {arg::integer("start_frame", "Leaves out the frames before this one.", 0)
                        .within(0, limits::kVideoPackets)
                        .per_sample(),
                    arg::integers("frames", "The numbers of the frames to give, in any order.")
                        .within(0, limits::kVideoPackets)
                        .per_sample()});
  registry.add<DecodeVideo>(with_clip_outputs({
      .name = "decoders.video",
      .doc =
          "Decodes a clip from the bytes of a video, or by default all of it, to RGB with layout "
          "FHWC. The page on video has the formats.",
      .tolerance = "TorchCodec, within 1 on average",
      .min_inputs = 1,
      .max_inputs = 1,
      .outputs = {"frames"},
      .arguments = arguments,
      .role = Role::decoder,
      .random = true,
      .infer = infer_video,
  }));
  registry.add<DecodeClip>({
      .name = "decoders.clip",
      .doc =
          "The planner adds this after an operator that gives frames of a video, so that they are "
          "decoded in one kernel with the crop that follows.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments =
          {arg::integers("shape", "The output's, with -1 for what varies.",
                         std::vector{-1, -1, -1, 3})
               .within(-1, limits::kImageSide),
           arg::text("dtype", "The output's element type.", "uint8").one_of({"uint8", "uint16"})},
      .role = Role::decoder,
      .fusion = FusionRole::decode,
      .treatment = Treatment::states,
      .infer = infer_clip,
  });
}

}  // namespace headrace
