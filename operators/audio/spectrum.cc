// Spectrograms, and operators on them. They are float32[frequencies, frames], with layout ft.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/audio/power_spectrum.h"
#include "operators/expression/compile.h"
#include "operators/families.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

constexpr double kLongestWindow = 1 << 16;
constexpr double kMostFilters = 1024;

std::int64_t fft_length(const BoundNode& node) {
  return node.integer(node.has("nfft") ? "nfft" : "window_length");
}

class Spectrogram final : public Operator {
 public:
  explicit Spectrogram(const BoundNode& node)
      : step_(node.integer("window_step")),
        is_centred_(node.flag("center_windows")),
        reflects_(node.flag("reflect_padding")),
        is_squared_(node.integer("power") == 2),
        window_(fft_length(node)) {
    const std::int64_t length = node.integer("window_length");
    const std::vector<double> given = node.list<double>("window_fn");
    for (std::int64_t index = 0; index < length; ++index) {
      const double hann = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * static_cast<double>(index) /
                                               static_cast<double>(length));
      window_[(std::ssize(window_) - length) / 2 + index] =
          static_cast<float>(given.empty() ? hann : given[index]);
    }
  }

  void run(SampleContext& sample) const override {
    const std::span<const float> sound = sample.input(0).values<float>();
    const std::int64_t size = std::ssize(window_);
    const std::int64_t bins = size / 2 + 1;
    const std::int64_t spare = std::ssize(sound) - (is_centred_ ? 0 : size);
    if (sound.empty() || spare < 0)
      throw SampleError(
          fmt::format("the sound has {} samples, too few for one window", sound.size()));
    const std::int64_t frames = spare / step_ + 1;
    float* output = sample.allocate_output(0, {bins, frames}).mutable_values<float>().data();

    PowerSpectrum spectrum(size);
    for (std::int64_t first = 0; first < frames; first += kTogether) {
      cut_frames(sound, first * step_ - (is_centred_ ? size / 2 : 0), spectrum.frames().data());
      spectrum.compute(output + first, frames, std::min(kTogether, frames - first));
    }
    if (!is_squared_)
      std::transform(output, output + bins * frames, output,
                     [](float power) { return std::sqrt(power); });
  }

 private:
  static constexpr std::int64_t kTogether = PowerSpectrum::kFrames;

  void cut_frames(std::span<const float> sound, std::int64_t start,
                  float* __restrict frames) const {
    const auto cut = [&](const auto& sample_at) {
      for (std::int64_t index = 0; index < std::ssize(window_); ++index) {
        for (std::int64_t frame = 0; frame < kTogether; ++frame)
          frames[index * kTogether + frame] =
              window_[index] * sample_at(start + frame * step_ + index);
      }
    };
    const std::int64_t length = std::ssize(sound);
    if (start >= 0 && start + kTogether * step_ + std::ssize(window_) <= length)
      return cut([&](std::int64_t place) { return sound[place]; });
    const std::int64_t period = std::max<std::int64_t>(2 * length - 2, 1);
    cut([&](std::int64_t place) {
      const std::int64_t folded = std::abs(place) % period;
      return reflects_ || (place >= 0 && place < length) ? sound[std::min(folded, period - folded)]
                                                         : 0;
    });
  }

  std::int64_t step_;
  bool is_centred_;
  bool reflects_;
  bool is_squared_;
  // The window function, with zeros on both sides up to the FFT's length.
  std::vector<float> window_;
};

TensorSpec infer_spectrogram(const BoundNode& node) {
  expect_input(node, 0, node.inputs[0].dtype == DType::float32 && node.inputs[0].shape.rank() == 1,
               "one channel of sound, float32[?], as `downmix` gives");
  const std::int64_t length = node.integer("window_length");
  if (fft_length(node) < length || fft_length(node) % 2 != 0)
    throw GraphError("argument 'nfft' must be even, and at least 'window_length'");
  if (node.has("window_fn") && std::ssize(node.list<double>("window_fn")) != length)
    throw GraphError("argument 'window_fn' must have 'window_length' values");
  return {DType::float32, {fft_length(node) / 2 + 1, kVaries}, "ft"};
}

std::int64_t spectrum_length(const BoundNode& node, const Shape& shape) {
  const std::int64_t samples = shape[shape.rank() - 1];
  const std::int64_t size = node.has("nfft") ? node.integer("nfft") : samples;
  if (size != kVaries && (size < std::max<std::int64_t>(samples, 2) || size % 2 != 0))
    throw SampleError(fmt::format("an FFT of {} must be even, and hold the {} samples; set 'nfft'",
                                  size, samples));
  return size;
}

Shape spectrum_shape(const BoundNode& node, Shape shape) {
  const std::int64_t size = spectrum_length(node, shape);
  shape[shape.rank() - 1] = size == kVaries ? kVaries : size / 2 + 1;
  return shape;
}

void power_spectrum(SampleContext& sample) {
  const Shape& shape = sample.input(0).shape();
  const std::int64_t size = spectrum_length(sample.node(), shape);
  const std::span<float> output =
      sample.allocate_output(0, spectrum_shape(sample.node(), shape)).mutable_values<float>();
  PowerSpectrum spectrum(size);
  std::ranges::fill(spectrum.frames(), 0);
  const float* next = sample.input(0).values<float>().data();
  for (std::int64_t first = 0; first < std::ssize(output); first += size / 2 + 1) {
    for (std::int64_t index = 0; index < shape[shape.rank() - 1]; ++index)
      spectrum.frames()[index * PowerSpectrum::kFrames] = *next++;
    spectrum.compute(&output[first], 1, 1);
  }
  if (sample.node().integer("power") == 1)
    std::ranges::transform(output, output.begin(), [](float power) { return std::sqrt(power); });
}

// Each row of the output is a weighted sum of neighbouring rows of the input.
class RowMixer final : public Operator {
 public:
  struct Row {
    std::int64_t first = 0;
    std::vector<float> weights{};
  };

  explicit RowMixer(std::vector<Row> rows) : rows_(std::move(rows)) {}

  void run(SampleContext& sample) const override {
    const Tensor& input = sample.input(0);
    const std::int64_t frames = input.shape()[1];
    const Tensor& output = sample.allocate_output(0, {std::ssize(rows_), frames});
    for (std::int64_t index = 0; const Row& row : rows_) {
      const sweeps::Convolve sum{.tap_stride = frames, .taps = std::ssize(row.weights)};
      submit(sample, {sum, 1, frames}, input.slice(row.first), output.slice(index++),
             as_table(row.weights));
    }
  }

 private:
  std::vector<Row> rows_;
};

TensorSpec infer_rows(const BoundNode& node, const char* count) {
  const TensorSpec& input = node.inputs[0];
  expect_input(node, 0,
               input.dtype == DType::float32 && input.shape.rank() == 2 && input.shape[0] > 1 &&
                   input.shape[0] <= static_cast<std::int64_t>(kLongestWindow),
               "float32[frequencies, frames] with a fixed number of frequencies");
  return {DType::float32, {node.integer(count), input.shape[1]}, "ft"};
}

// Slaney's scale is linear up to 1 kHz, which is 15 mel, and logarithmic above.
struct MelScale {
  double to_mel(double hertz) const {
    if (is_htk) return 2595 * std::log10(1 + hertz / 700);
    return hertz < 1000 ? hertz * 0.015 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
  }
  double to_hertz(double mel) const {
    if (is_htk) return 700 * (std::pow(10, mel / 2595) - 1);
    return mel < 15 ? mel / 0.015 : 1000 * std::pow(6.4, (mel - 15) / 27);
  }

  bool is_htk;
};

std::pair<double, double> mel_band(const BoundNode& node) {
  const double highest = node.real("sample_rate") / 2;
  const double high = node.real("freq_high") > 0 ? node.real("freq_high") : highest;
  if (node.real("freq_low") >= high || high > highest)
    throw GraphError(
        "the band must rise from 'freq_low' to 'freq_high', and end by half of 'sample_rate'");
  return {node.real("freq_low"), high};
}

std::vector<RowMixer::Row> mel_filters(const BoundNode& node) {
  const MelScale scale{node.text("mel_formula") == "htk"};
  const std::pair band = mel_band(node);
  const std::int64_t bins = node.inputs[0].shape[0];
  std::vector<RowMixer::Row> filters(node.integer("nfilter"));
  const auto edge = [&](std::size_t index) {
    return scale.to_hertz(
        std::lerp(scale.to_mel(band.first), scale.to_mel(band.second),
                  static_cast<double>(index) / static_cast<double>(filters.size() + 1)));
  };
  for (std::size_t index = 0; index < filters.size(); ++index) {
    const double low = edge(index);
    const double peak = edge(index + 1);
    const double high = edge(index + 2);
    for (std::int64_t bin = 0; bin < bins; ++bin) {
      const double hertz =
          node.real("sample_rate") / 2 * static_cast<double>(bin) / static_cast<double>(bins - 1);
      if (hertz <= low || hertz >= high) continue;
      if (filters[index].weights.empty()) filters[index].first = bin;
      const double weight = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      filters[index].weights.push_back(
          static_cast<float>(node.flag("normalize") ? weight * 2 / (high - low) : weight));
    }
  }
  return filters;
}

std::vector<RowMixer::Row> cosines(const BoundNode& node) {
  const auto size = static_cast<double>(node.inputs[0].shape[0]);
  const double lifter = node.real("lifter");
  std::vector<RowMixer::Row> rows(node.integer("n_mfcc"));
  for (int order = 0; order < std::ssize(rows); ++order) {
    double factor = node.flag("normalize") ? std::sqrt((order == 0 ? 1 : 2) / size) : 1;
    if (lifter > 0) factor *= 1 + lifter / 2 * std::sin(std::numbers::pi * (order + 1) / lifter);
    for (int row = 0; row < size; ++row)
      rows[order].weights.push_back(
          static_cast<float>(factor * std::cos(std::numbers::pi * order * (row + 0.5) / size)));
  }
  return rows;
}

// Runs a fixed formula on the register machine of expressions, whose logarithm is vectorized and
// gives the same bits on every processor.
class Decibels final : public Operator {
 public:
  explicit Decibels(const BoundNode& node)
      : multiplier_(node.real("multiplier")),
        least_(std::pow(10, node.real("cutoff_db") / multiplier_)) {
    const std::vector<TensorSpec> inputs(4, {DType::float32});
    program_ = std::make_shared<const Program>(
        compile(infer_types(parse_formula("$3 * log(max($0 / $1, $2))"), inputs), true));
  }

  void run(SampleContext& sample) const override {
    const Tensor& input = sample.input(0);
    float reference = 0;
    if (sample.node().has("reference")) {
      reference = static_cast<float>(sample.number("reference"));
    } else {
      for (const float value : input.values<float>()) reference = std::max(reference, value);
    }
    const std::array scalars = {reference > 0 ? reference : 1, static_cast<float>(least_),
                                static_cast<float>(multiplier_ / std::numbers::ln10)};
    Evaluation evaluation{
        program_, {{input.bytes().data()}}, sample.allocate_output(0, input.shape())};
    for (const float& scalar : scalars)
      evaluation.inputs.push_back({reinterpret_cast<const std::byte*>(&scalar)});
    for (std::int64_t stride = sizeof(float); StridedView & view : evaluation.inputs)
      view.add_outer({input.shape().elements(), std::exchange(stride, 0)});
    evaluate(evaluation, sample.pool());
  }

 private:
  double multiplier_;
  double least_;
  std::shared_ptr<const Program> program_;
};

TensorSpec infer_decibels(const BoundNode& node) {
  expect_input(node, 0, node.inputs[0].dtype == DType::float32, "float32");
  return node.inputs[0];
}

TensorSpec infer_mel(const BoundNode& node) {
  mel_band(node);
  return infer_rows(node, "nfilter");
}

TensorSpec infer_mfcc(const BoundNode& node) {
  const TensorSpec output = infer_rows(node, "n_mfcc");
  expect_input(node, 0, output.shape[0] <= node.inputs[0].shape[0],
               "at least 'n_mfcc' frequencies");
  return output;
}

}  // namespace

void add_spectrum_operators(Registry& registry) {
  registry.add<Spectrogram>(with_output(
      infer_spectrogram,
      {.name = "spectrogram",
       .doc = "The short-time Fourier transform of a sound, as [frequencies, frames].",
       .tolerance = "librosa, within 1e-5 of the largest value",
       .arguments = {
           arg::integer("nfft", "The FFT's length, even; by default the window's.")
               .within(2, kLongestWindow),
           arg::integer("window_length", "In samples.", 512).within(2, kLongestWindow),
           arg::integer("window_step", "In samples.", 256).within(1, kLongestWindow),
           arg::reals("window_fn", "The window's weights; by default a periodic Hann window."),
           arg::integer("power", "1 gives magnitudes, and 2 their squares.", 2).within(1, 2),
           arg::flag("center_windows", "Pads the sound, so that frame n is centred on step n.",
                     true),
           arg::flag("reflect_padding", "Pads by mirroring, not with zeros.", true)}}));
  registry.add(
      with_output(
          infer_mel,
          {.name = "mel_filter_bank",
           .doc =
               "Sums the frequencies of a spectrogram under triangular filters on the mel scale.",
           .tolerance = "librosa, within 1e-5 of the largest value",
           .arguments =
               {arg::integer("nfilter", "How many.", 128).within(1, kMostFilters),
                arg::real("sample_rate", "Of the sound, in Hz.", 44100).within(1, 1e7),
                arg::real("freq_low", "The band's start.", 0).at_least(0),
                arg::real("freq_high", "Its end. 0 stands for half of the rate.", 0).at_least(0),
                arg::text("mel_formula", "The scale.", "slaney").one_of({"slaney", "htk"}),
                arg::flag("normalize", "Gives all filters the same area.", true)}}),
      [](const BoundNode& node, const Resources&) {
        return std::make_unique<RowMixer>(mel_filters(node));
      });
  registry.add(
      with_output(
          infer_mfcc,
          {.name = "mfcc",
           .doc = "The cosine transform (DCT-II) of a log-mel spectrogram.",
           .tolerance = "librosa, within 1e-5 of the largest value",
           .arguments =
               {arg::integer("n_mfcc", "How many coefficients.", 20).within(1, kMostFilters),
                arg::flag("normalize", "Makes the transform orthonormal, as librosa does."),
                arg::real("lifter",
                          "If above 0, coefficient k is multiplied by `1 + lifter / 2 * sin(pi * "
                          "(k + 1) / lifter)`.",
                          0)
                    .at_least(0)}}),
      [](const BoundNode& node, const Resources&) {
        return std::make_unique<RowMixer>(cosines(node));
      });
  registry.add_function(
      with_output(
          [](const BoundNode& node) {
            const TensorSpec& input = node.inputs[0];
            expect_input(node, 0, input.dtype == DType::float32 && input.shape.rank() > 0,
                         "float32 with an axis");
            return TensorSpec{DType::float32, spectrum_shape(node, input.shape)};
          },
          {.name = "power_spectrum",
           .doc = "The squared magnitudes of the Fourier transform along the last axis.",
           .tolerance = "DALI, within 1e-5 of the largest value",
           .arguments = {arg::integer("nfft", "The FFT's length, even; by default the axis's.")
                             .within(2, 1 << 24),
                         arg::integer("power", "1 gives magnitudes, and 2 their squares.", 2)
                             .within(1, 2)}}),
      power_spectrum);
  registry.add<Decibels>(with_output(
      infer_decibels,
      {.name = "to_decibels",
       .doc = "Computes `multiplier * log10(input / reference)`, but no less than `cutoff_db`.",
       .tolerance = "librosa, within 1e-4",
       .arguments = {
           arg::real("multiplier", "10 for powers, 20 for magnitudes.", 10).at_least(1e-3),
           arg::real("reference", "By default the sample's largest value.")
               .at_least(1e-30)
               .per_sample(),
           arg::real("cutoff_db", "The least result.", -200)}}));
}

}  // namespace headrace
