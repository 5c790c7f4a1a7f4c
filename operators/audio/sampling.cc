// Operators on sound as a series of samples: [frames] or [frames, channels].

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "formats/audio/audio_decoder.h"
#include "kernels/audio/resample_sound.h"
#include "operators/families.h"

namespace headrace {
namespace {

constexpr double kHighestRate = 10'000'000;
constexpr double kLargestRatio = 1024;
constexpr double kLongestSeconds = 1e8;
constexpr std::int64_t kMostChannels = 1024;

std::int64_t resampled_frames(std::int64_t frames, std::int64_t channels, double from, double to) {
  if (from > to * kLargestRatio || to > from * kLargestRatio)
    throw SampleError(fmt::format("cannot resample from {} to {} Hz: the limit is a ratio of {}",
                                  from, to, kLargestRatio));
  const double result = std::ceil(static_cast<double>(frames) * to / from);
  if (result * static_cast<double>(channels) > limits::kAudioSamples || channels > kMostChannels)
    throw SampleError(fmt::format("the sound would pass the limit of {} samples or {} channels",
                                  limits::kAudioSamples, kMostChannels));
  return static_cast<std::int64_t>(result);
}

void downmix(Sound& sound) {
  if (sound.channels == 1) return;
  const std::int64_t frames = std::ssize(sound.samples) / sound.channels;
  for (std::int64_t frame = 0; frame < frames; ++frame) {
    const auto first = sound.samples.begin() + frame * sound.channels;
    sound.samples[frame] =
        std::accumulate(first, first + sound.channels, 0.0F) / static_cast<float>(sound.channels);
  }
  sound.samples.resize(frames);
  sound.channels = 1;
}

void decode(SampleContext& sample) {
  const BoundNode& node = sample.node();
  SoundWindow window{.offset = sample.number("offset"), .position = sample.number("window_pos")};
  if (node.has("duration")) window.duration = sample.number("duration");
  Sound sound = decode_sound(sample.input(0).chars(), window, sample.pool());
  if (node.flag("downmix")) downmix(sound);
  const auto stored_rate = static_cast<double>(sound.rate);
  const double rate = node.has("sample_rate") ? sample.number("sample_rate") : stored_rate;
  const std::int64_t frames = resampled_frames(std::ssize(sound.samples) / sound.channels,
                                               sound.channels, stored_rate, rate);
  Tensor& output = sample.allocate_output(
      0, node.flag("downmix") ? Shape{frames} : Shape{frames, sound.channels});
  Tensor floats =
      output.dtype() == DType::float32 ? output : sample.scratch(DType::float32, output.shape());
  resample_sound(sound.samples, floats.mutable_values<float>(), sound.channels, stored_rate, rate);
  if (output.dtype() == DType::int16) {
    std::ranges::transform(floats.values<float>(), output.mutable_values<std::int16_t>().begin(),
                           [](float value) { return saturate_cast<std::int16_t>(value * 32768); });
  }
  sample.set_output<float>(1, {}, std::array{static_cast<float>(rate)});
}

std::vector<TensorSpec> infer_decode(const BoundNode& node) {
  expect_file_bytes(node);
  if (node.has("window_pos") && !node.has("duration"))
    throw GraphError("'window_pos' needs 'duration'");
  return {{dtype_named(node.text("dtype")),
           node.flag("downmix") ? Shape{kVaries} : Shape{kVaries, kVaries}},
          {DType::float32}};
}

std::int64_t channels_of(const Shape& shape) { return shape.rank() == 1 ? 1 : shape[1]; }

TensorSpec infer_sound(const BoundNode& node) {
  const TensorSpec& input = node.inputs[0];
  expect_input(
      node, 0,
      input.dtype == DType::float32 && (input.shape.rank() == 1 || input.shape.rank() == 2),
      "float32 [frames] or [frames, channels]");
  return input;
}

// torchaudio and librosa put the channels first. This refuses a shape that looks like theirs, which
// would otherwise pass for a few frames of very many channels.
void check_frames_first(const Shape& shape) {
  constexpr std::int64_t kUsualChannels = 8;
  constexpr std::int64_t kRareChannels = 64;
  if (shape.rank() == 2 && shape[0] > 0 && shape[0] <= kUsualChannels && shape[1] > kRareChannels)
    throw SampleError(
        fmt::format("needs [frames, channels], but has shape {}; `transpose` it with perm=[1, 0]",
                    to_string(shape)));
}

void resample_operator(SampleContext& sample) {
  const Tensor& input = sample.input(0);
  check_frames_first(input.shape());
  const double from = sample.number("in_rate");
  const double to = sample.number("out_rate");
  Shape shape = input.shape();
  shape[0] = resampled_frames(shape[0], channels_of(shape), from, to);
  resample_sound(input.values<float>(), sample.allocate_output(0, shape).mutable_values<float>(),
                 channels_of(shape), from, to);
}

TensorSpec infer_resample(const BoundNode& node) {
  TensorSpec output = infer_sound(node);
  output.shape[0] = kVaries;
  return output;
}

void preemphasize(SampleContext& sample) {
  check_frames_first(sample.input(0).shape());
  const std::span<const float> input = sample.input(0).values<float>();
  float* __restrict output =
      sample.allocate_output(0, sample.input(0).shape()).mutable_values<float>().data();
  if (input.empty()) return;
  const auto coefficient = static_cast<float>(sample.number("preemph_coeff"));
  const std::int64_t channels = channels_of(sample.input(0).shape());
  const std::string& border = sample.node().text("border");
  const std::int64_t mirrored = border == "reflect" && std::ssize(input) > channels ? channels : 0;
  for (std::int64_t index = 0; index < channels; ++index)
    output[index] = input[index] - (border == "zero" ? 0 : coefficient * input[index + mirrored]);
  for (std::int64_t index = channels; index < std::ssize(input); ++index)
    output[index] = input[index] - coefficient * input[index - channels];
}

void find_nonsilent_region(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const std::span<const float> sound = sample.input(0).values<float>();
  const std::int64_t length = std::ssize(sound);
  const std::int64_t window = std::min(node.integer("window_length"), length);
  // The power of the window that ends at each sample.
  Tensor memory = sample.scratch(DType::float32, {length});
  const std::span<float> powers = memory.mutable_values<float>();
  const auto square = [&](std::int64_t place) {
    return place < 0 ? 0 : double{sound[place]} * sound[place];
  };
  double sum = 0;
  float loudest = 0;
  for (std::int64_t place = 0; place < length; ++place) {
    sum += square(place) - square(place - window);
    powers[place] = static_cast<float>(sum / static_cast<double>(window));
    loudest = std::max(loudest, powers[place]);
  }
  const double reference = node.has("reference_power") ? sample.number("reference_power") : loudest;
  const double least = reference * std::pow(10, sample.number("cutoff_db") / 10);
  const auto is_loud = [&](float power) { return power >= least; };
  const std::int64_t end = powers.rend() - std::find_if(powers.rbegin(), powers.rend(), is_loud);
  const std::int64_t first = std::ranges::find_if(powers, is_loud) - powers.begin();
  const std::int64_t begin = end == 0 ? 0 : std::max<std::int64_t>(first - window + 1, 0);
  sample.set_output<std::int32_t>(0, {}, std::array{saturate_cast<std::int32_t>(begin)});
  sample.set_output<std::int32_t>(1, {}, std::array{saturate_cast<std::int32_t>(end - begin)});
}

}  // namespace

void add_audio_sampling_operators(Registry& registry) {
  const auto rate = [](const char* name, const char* doc) {
    return arg::real(name, doc).within(1, kHighestRate).per_sample();
  };
  registry.add_function(
      {.name = "decoders.audio",
       .doc =
           "Decodes WAV, FLAC, Ogg, MP3, AAC, M4A and the sound of videos to [frames, channels]. "
           "Full scale is 1 in float32. A file that is cut short is a bad sample.",
       .tolerance = "librosa, within 1e-5",
       .min_inputs = 1,
       .max_inputs = 1,
       .outputs = {"audio", "sample_rate"},
       .arguments = {arg::flag("downmix", "Takes the mean of the channels, and gives [frames]."),
                     rate("sample_rate", "Resamples to this rate, as `audio_resample` does."),
                     arg::text("dtype", "The output's element type.", "float32")
                         .one_of({"float32", "int16"}),
                     arg::real("offset", "Where to start, in seconds.", 0)
                         .within(0, kLongestSeconds)
                         .per_sample(),
                     arg::real("duration", "The most seconds to decode; by default all.")
                         .within(0, kLongestSeconds)
                         .per_sample(),
                     arg::real(
                         "window_pos",
                         "Moves that window: 0 leaves it at `offset`, and 1 puts it at the end.", 0)
                         .within(0, 1)
                         .per_sample()},
       .role = Role::decoder,
       .infer = infer_decode},
      decode);
  registry.add_function(
      with_output(infer_resample, {.name = "audio_resample",
                                   .doc = "Changes the sampling rate, with libsoxr at its high "
                                          "quality. The last bits may differ between x86 and ARM.",
                                   .tolerance = "librosa, within 1e-5",
                                   .arguments = {rate("in_rate", "The input's, in Hz.").required(),
                                                 rate("out_rate", "The output's.").required()}}),
      resample_operator);
  registry.add_function(
      with_output(
          infer_sound,
          {.name = "preemphasis_filter",
           .doc = "Computes `input[t] - preemph_coeff * input[t - 1]`.",
           .tolerance = "NumPy, within 1e-6",
           .arguments = {arg::real("preemph_coeff", "That factor.", 0.97).per_sample(),
                         arg::text(
                             "border",
                             "What comes before the start: 0, the first frame, or the second.",
                             "clamp")
                             .one_of({"zero", "clamp", "reflect"})}}),
      preemphasize);
  registry.add_function(
      {.name = "nonsilent_region",
       .doc = "Finds what is left of a sound without the silence at its ends. Give both outputs to "
              "`slice`.",
       .tolerance = "DALI, exactly",
       .min_inputs = 1,
       .max_inputs = 1,
       .outputs = {"begin", "length"},
       .arguments = {arg::real("cutoff_db", "A window whose power is below this is silent.", -60)
                         .per_sample(),
                     arg::real("reference_power",
                               "The power of 0 dB; by default the loudest window's.")
                         .at_least(1e-30)
                         .per_sample(),
                     arg::integer("window_length", "In samples.", 2048).at_least(1)},
       .treatment = Treatment::states,
       .infer =
           [](const BoundNode& node) {
             expect_input(
                 node, 0,
                 node.inputs[0].dtype == DType::float32 && node.inputs[0].shape.rank() == 1,
                 "one channel of sound, float32[?]");
             return std::vector<TensorSpec>(2, {DType::int32});
           }},
      find_nonsilent_region);
}

}  // namespace headrace
