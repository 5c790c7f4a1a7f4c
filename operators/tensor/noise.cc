// Noise that is not simply added.
#include "operators/families.h"

namespace headrace {
namespace {

void add_shot_noise(SampleContext& sample) {
  const Tensor& input = sample.input(0);
  Tensor& output = sample.allocate_output(0, input.shape());
  const double factor = sample.number("factor");
  RandomStream random = sample.random();
  visit_dtype(input.dtype(), [&]<typename T>(T) {
    T* next = output.mutable_values<T>().data();
    for (const T value : input.values<T>()) {
      const double events = factor == 0 ? 0 : static_cast<double>(value) / factor;
      *next++ = factor == 0
                    ? value
                    : saturate_cast<T>(
                          events > 0 ? static_cast<double>(random.poisson(events)) * factor : 0);
    }
  });
}

void add_salt_and_pepper(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const Tensor& input = sample.input(0);
  Tensor& output = sample.allocate_output(0, input.shape());
  std::ranges::copy(input.bytes(), output.mutable_bytes().begin());
  const std::int64_t count = input.shape().elements();
  if (count == 0) return;
  // The data is seen as [outer, channels, inner], and the channels share a draw.
  const int named =
      node.inputs[0].layout.empty() ? input.shape().rank() - 1 : channel_axis(node.inputs[0]);
  const int axis = node.flag("per_channel") ? -1 : named;
  const std::int64_t channels = axis < 0 ? 1 : input.shape()[axis];
  const std::int64_t inner =
      axis < 0 ? 1 : Shape({input.shape().begin() + axis + 1, input.shape().end()}).elements();
  const double far = is_float(input.dtype()) ? 1 : INFINITY;
  const double salt = node.has("salt_val") ? sample.number("salt_val") : far;
  const double pepper = node.has("pepper_val") ? sample.number("pepper_val") : -far;
  const double chance = sample.number("prob");
  const double salt_chance = chance * sample.number("salt_vs_pepper");
  RandomStream random = sample.random();
  visit_dtype(input.dtype(), [&]<typename T>(T) {
    const std::span<T> values = output.mutable_values<T>();
    for (std::int64_t pixel = 0; pixel < count / channels; ++pixel) {
      const double draw = random.uniform();
      for (std::int64_t channel = 0; draw < chance && channel < channels; ++channel)
        values[(pixel / inner * channels + channel) * inner + pixel % inner] =
            saturate_cast<T>(draw < salt_chance ? salt : pepper);
    }
  });
}

}  // namespace

void add_noise_operators(Registry& registry) {
  const auto same = [](const BoundNode& node) { return node.inputs[0]; };
  registry.add_function(
      with_output(same, {.name = "noise.shot",
                         .doc = "Replaces each element by `factor * poisson(input / factor)`, as a "
                                "sensor that counts photons would.",
                         .tolerance = "DALI, in distribution below 12 events",
                         .arguments = {arg::real("factor",
                                                 "What one event is worth. 0 changes nothing.", 20)
                                           .per_sample()},
                         .random = true}),
      add_shot_noise);
  registry.add_function(
      with_output(
          same,
          {.name = "noise.salt_and_pepper",
           .doc = "Sets random pixels to the highest or the lowest value. Without a layout, the "
                  "last axis has the channels.",
           .tolerance = "DALI, in distribution",
           .arguments =
               {arg::real("prob", "The share of pixels to change.", 0.05).within(0, 1).per_sample(),
                arg::real("salt_vs_pepper", "The share of those that become salt.", 0.5)
                    .within(0, 1)
                    .per_sample(),
                arg::real("salt_val", "By default the type's highest value, or 1 for floats.")
                    .per_sample(),
                arg::real("pepper_val", "By default its lowest, or -1.").per_sample(),
                arg::flag("per_channel", "Draws for each channel.")},
           .random = true}),
      add_salt_and_pepper);
}

}  // namespace headrace
