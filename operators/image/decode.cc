#include "formats/image/image_decoder.h"
#include "formats/jpeg/cutout_file.h"
#include "graph/passes/line_up.h"
#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/image/orientation.h"
#include "operators/image/random_window.h"
#include "operators/job_services.h"

namespace headrace {
namespace {

constexpr const char* kCutoutOp = "decoders.jpeg_window";
constexpr std::size_t kMostSharers = 8;
constexpr std::int64_t kMostSharedPixels = 16'000'000;

DecodeOptions options_for(const SampleContext& sample, DecodeOptions options) {
  options.counters = &sample.counters();
  return options;
}

// The kinds of file on which no difference from Pillow is known. See docs/datasets.md.
bool is_read_as_in_pillow(std::string_view file) {
  constexpr std::size_t kPngDepthPlace = 24;
  if (file.starts_with("\x89PNG")) return file.size() > kPngDepthPlace && file[kPngDepthPlace] <= 8;
  return file.starts_with("\xff\xd8") || file.starts_with("RIFF") || file.starts_with("BM");
}

DecodeOptions options_of(const BoundNode& node, const Resources& resources) {
  return {node.flag("strict"),
          node.integer("max_pixels"),
          node.choice<PixelKind>("output_type"),
          dtype_named(node.text("dtype")),
          node.has("downscale_to") ? node.integer("downscale_to") : 0,
          resources.services ? resources.services->crop_indexes.get() : nullptr};
}

class Decode final : public ImageOperator {
 public:
  Decode(const BoundNode& node, const Resources& resources)
      : ImageOperator(node),
        can_share_(node.inputs.size() == 1 && node.vertex.device == Device::cpu),
        adjust_orientation_(node.flag("adjust_orientation")),
        only_as_pillow_(node.flag("only_as_pillow")),
        gpu_decoder_(node.choice<GpuDecoder>("gpu_decoder")),
        services_(resources.services),
        options_(options_of(node, resources)),
        follows_photo_(node.inputs.size() > 1 && node.value(kLinesUpWith) != Value("nothing")),
        alignment_(node, adjust_orientation_) {}

  // The repeats of a record, which come in a row.
  std::vector<Bundle> find_bundles(const Batch& input) const override {
    std::vector<Bundle> bundles;
    for (std::size_t place = 1; can_share_ && place < input.samples.size(); ++place) {
      const Sample& last = input.samples[place - 1];
      const Sample& own = input.samples[place];
      if (last.gap || own.gap || !last.origin || !own.origin || *last.origin != *own.origin ||
          last.tensor.chars() != own.tensor.chars())
        continue;
      if (bundles.empty() || bundles.back().places.back() != place - 1)
        bundles.push_back({{place - 1}});
      if (bundles.back().places.size() < kMostSharers) bundles.back().places.push_back(place);
    }
    return bundles;
  }

  std::unique_ptr<ImageSource> open(SampleContext& sample) const override {
    Bundle* bundle = sample.bundle();
    if (bundle == nullptr) return open_own(sample);
    if (bundle->kept) {
      sample.counters().add("shared_decodes");
    } else {
      std::unique_ptr<ImageSource> image = open_own(sample);
      const auto [width, height, channels] = image->extent();
      if (width * height > kMostSharedPixels) return image;
      bundle->kept = std::make_shared<Whole>(image->read({0, 0, width, height}, sample.pool()),
                                             std::move(image));
    }
    return std::make_unique<ViewSource>(static_cast<const Whole*>(bundle->kept.get())->first);
  }

  void extend(ImageRecipe& /*recipe*/, SampleContext& /*sample*/) const override {}

 private:
  // The pixels, and the decoder that may own them.
  using Whole = std::pair<ImageView, std::unique_ptr<ImageSource>>;

  std::unique_ptr<ImageSource> open_own(SampleContext& sample) const {
    if (only_as_pillow_ && !is_read_as_in_pillow(sample.input(0).chars()))
      throw SampleError("it is not a JPEG, WebP, BMP or 8-bit PNG");
    std::unique_ptr<ImageDecoder> decoder =
        open_image(sample.input(0).values<std::uint8_t>(), options_for(sample, options_));
    if (GpuRecorder* recorder = sample.recorder())
      decoder = recorder->take_over(sample.index(), std::move(decoder), gpu_decoder_);
    const bool has_own_turn = adjust_orientation_ && decoder->orientation() != 1;
    std::unique_ptr<ImageSource> image =
        has_own_turn ? upright(std::move(decoder)) : std::move(decoder);
    const std::optional<PhotoHeader> photo =
        follows_photo_ ? PhotoHeader::of(sample.input(1).values<std::uint8_t>()) : std::nullopt;
    if (!photo) return image;
    const int orientation =
        alignment_.orientation_for({.noun = "mask",
                                    .size = image->extent(),
                                    .may_be_scaled = true,
                                    .may_be_unrelated = options_.kind != PixelKind::indices,
                                    .has_own_turn = has_own_turn},
                                   *photo);
    return turned(std::move(image), options_.dtype, orientation);
  }
  bool can_share_;
  bool adjust_orientation_;
  bool only_as_pillow_;
  GpuDecoder gpu_decoder_;
  std::shared_ptr<const JobServices> services_;  // The options point into them.
  DecodeOptions options_;
  bool follows_photo_;
  Alignment alignment_;
};

// Runs on a node, ahead of a GPU's decoder on the client, so that less data crosses the network. It
// repeats the draws of the `random_resized_crop` that follows the decoder, and sends a cutout that
// holds that window. If it cannot make one, it sends the whole file.
class CutOut final : public Operator {
 public:
  CutOut(const BoundNode& node, const Resources& resources)
      : adjust_orientation_(node.flag("adjust_orientation")),
        services_(resources.services),
        options_(options_of(node, resources)),
        distribution_(window_distribution(node)) {}

  void run(SampleContext& sample) const override {
    const std::span<const std::uint8_t> file = sample.input(0).values<std::uint8_t>();
    if (const std::optional<std::string> cutout = cut(file, sample))
      return sample.set_output(0, *cutout);
    sample.set_output(0, {std::ssize(file)}, file);
  }

 private:
  std::optional<std::string> cut(std::span<const std::uint8_t> file,
                                 const SampleContext& sample) const try {
    const std::unique_ptr<ImageDecoder> decoder = open_image(file, options_for(sample, options_));
    const int turn = adjust_orientation_ ? decoder->orientation() : 1;
    const Extent seen = upright_extent(decoder->extent(), turn);
    RandomStream random = sample.random();
    const Region chosen = choose_window(seen, distribution_, random);
    const std::optional<JpegCutout> cutout =
        decoder->as_plain_jpeg(stored_region(chosen, seen, turn), sample.pool());
    if (!cutout || !cutout->owner) return std::nullopt;
    return write_cutout_file(*cutout, decoder->extent(), decoder->orientation());
  } catch (const SampleError&) {
    return std::nullopt;  // The file is passed on whole, and the decoder reports the fault.
  }

  bool adjust_orientation_;
  std::shared_ptr<const JobServices> services_;  // The options point into them.
  DecodeOptions options_;
  WindowDistribution distribution_;
};

class PeekShape final : public Operator {
 public:
  explicit PeekShape(const BoundNode& node)
      : adjust_orientation_(node.flag("adjust_orientation")) {}

  void run(SampleContext& sample) const override {
    std::unique_ptr<ImageDecoder> decoder = open_image(sample.input(0).values<std::uint8_t>(), {});
    const Extent extent =
        adjust_orientation_ ? upright(std::move(decoder))->extent() : decoder->extent();
    sample.set_output<std::int64_t>(0, {3},
                                    std::array{extent.height, extent.width, extent.channels});
  }

 private:
  bool adjust_orientation_;
};

std::vector<TensorSpec> infer_decode(const BoundNode& node) {
  expect_file_bytes(node);
  Alignment::check_photo_input(node);
  const auto kind = node.choice<PixelKind>("output_type");
  return {{.dtype = dtype_named(node.text("dtype")),
           .shape = {kVaries, kVaries, kind == PixelKind::rgb ? 3 : 1},
           .layout = "HWC",
           .meaning = kind == PixelKind::indices ? Meaning::mask : Meaning::none}};
}

}  // namespace

void add_image_decoder(Registry& registry) {
  const ArgumentSpec adjust_orientation =
      arg::flag("adjust_orientation",
                "Turns the image as the orientation in its EXIF, or else its XMP, says.", true);
  registry.add<PeekShape>({
      .name = "peek_image_shape",
      .doc = "The height, width and channels that `decoders.image` gives by default, from the "
             "header alone.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {adjust_orientation},
      .infer =
          [](const BoundNode& node) {
            expect_file_bytes(node);
            return std::vector<TensorSpec>{{DType::int64, {3}}};
          },
  });
  std::vector<ArgumentSpec> arguments = {
      arg::text("output_type",
                "`indices` is for masks: one channel of palette indices or grey values, as "
                "stored.",
                "rgb")
          .one_of({"rgb", "gray", "indices"}),
      arg::text("dtype",
                "16-bit samples keep their high byte in uint8 (a PPM's colours are rounded, as in "
                "Pillow), and 8-bit ones are multiplied "
                "by 257 in uint16. Indices are never scaled.",
                "uint8")
          .one_of({"uint8", "uint16"}),
      adjust_orientation,
      arg::flag("strict",
                "Reads every file to its end and refuses any fault. Otherwise a file with damage "
                "inside is decoded or refused as it is in Pillow."),
      arg::flag("only_as_pillow",
                "Takes any file but a JPEG, WebP, BMP or 8-bit PNG for a bad sample, since Pillow "
                "may give other pixels for it."),
      arg::integer("max_pixels", "A larger image is a bad sample.", limits::kImagePixels)
          .within(1, limits::kImagePixels),
      arg::integer(
          "downscale_to",
          "Decodes a JPEG at 1/2, 1/4 or 1/8 of its size, the least at which its shorter side "
          "is still this long. It is faster for large progressive files, but gives other pixels "
          "than "
          "scaling afterwards does. Other formats keep their size. On a GPU, the CPU decodes "
          "what is scaled.")
          .within(1, limits::kImageSide),
      arg::text(
          "gpu_decoder",
          "What decodes JPEGs on a GPU. `exact` gives the same pixels as the CPU. `nvjpeg` is "
          "NVIDIA's library, whose pixels differ a little, also between cards.",
          "exact")
          .one_of({"exact", "nvjpeg"}),
  };
  std::vector<ArgumentSpec> decoder_arguments = arguments;
  std::ranges::copy(Alignment::arguments(), std::back_inserter(decoder_arguments));
  registry.add<Decode>({
      .name = "decoders.image",
      .doc = "Decodes JPEG, PNG, WebP, TIFF, GIF, BMP, PBM, PGM and PPM, told apart by content, to "
             "layout HWC. "
             "Alpha is dropped, colour profiles and gamma are ignored, and only the first page or "
             "frame is read. A mask is turned to line up with its photo, whose file is the second "
             "input; the planner adds that if only one photo can be meant.",
      .tolerance =
          "Pillow, exactly, but for the differences that the page on datasets lists under Images",
      .min_inputs = 1,
      .max_inputs = 2,
      .arguments = decoder_arguments,
      .role = Role::decoder,
      .supports_gpu = true,
      .cpu_inputs = {0, 1},
      .fusion = FusionRole::decode,
      .cutout_op = kCutoutOp,
      .treatment = Treatment::states,
      .turns_upright = [](const BoundNode& node) { return node.flag("adjust_orientation"); },
      .infer = infer_decode,
  });
  std::ranges::copy(window_arguments(), std::back_inserter(arguments));
  registry.add<CutOut>({
      .name = kCutoutOp,
      .doc = "The planner adds this on nodes whose files go to a GPU's `decoders.image` and "
             "`random_resized_crop`, with the arguments of both. Of a baseline JPEG, it "
             "passes on only the window that they will read.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = arguments,
      .role = Role::decoder,
      .random = true,
      .repeats_draws_of = "random_resized_crop",
      .infer =
          [](const BoundNode& node) {
            expect_file_bytes(node);
            window_distribution(node);
            return std::vector<TensorSpec>{{DType::uint8, {kVaries}}};
          },
  });
}

}  // namespace headrace
