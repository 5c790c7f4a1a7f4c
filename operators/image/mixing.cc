// MixUp and CutMix.

#include <fmt/format.h>

#include <cmath>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/sweeps/strided.h"
#include "operators/sweeps/tasks.h"

namespace headrace {
namespace {

// The logarithm of a gamma draw, which for a small `shape` is too near 0 for a double. By Marsaglia
// and Tsang, "A simple method for generating gamma variables", 2000.
double log_gamma_draw(double shape, RandomStream& random) {
  const double d = shape + 1 - 1.0 / 3;
  while (true) {
    const double x = random.normal();
    const double root = 1 + x / std::sqrt(9 * d);
    const double v = root * root * root;
    if (v > 0 && std::log(1 - random.uniform()) < x * x / 2 + d - d * v + d * std::log(v))
      return std::log(d * v) + std::log(1 - random.uniform()) / shape;
  }
}

double beta_draw(double alpha, RandomStream& random) {
  const double first = log_gamma_draw(alpha, random);
  return 1 / (1 + std::exp(log_gamma_draw(alpha, random) - first));
}

const Tensor& partner(const SampleContext& sample, int input) {
  const Tensor& other = *sample.batch_input(input, 2).back();
  if (other.shape() != sample.input(input).shape())
    throw Error(fmt::format("needs samples of one shape, but has {} and {}; resize them first",
                            to_string(other.shape()), to_string(sample.input(input).shape())));
  return other;
}

template <typename T>
void mix_as(SampleContext& sample, int input, float share) {
  const std::span<const T> own = sample.input(input).values<T>();
  const T* __restrict other = partner(sample, input).values<T>().data();
  T* __restrict output =
      sample.allocate_output(input, sample.input(input).shape()).mutable_values<T>().data();
  for (std::size_t index = 0; index < own.size(); ++index)
    output[index] = sweeps::to_pixel<T>(share * static_cast<float>(own[index]) +
                                        (1 - share) * static_cast<float>(other[index]));
}

void mixup(SampleContext& sample) {
  RandomStream random = sample.random();
  const auto share = static_cast<float>(beta_draw(sample.number("alpha"), random));
  sample.input(0).dtype() == DType::uint8 ? mix_as<std::uint8_t>(sample, 0, share)
                                          : mix_as<float>(sample, 0, share);
  mix_as<float>(sample, 1, share);
}

void cutmix(SampleContext& sample) {
  RandomStream random = sample.random();
  const double half_side = std::sqrt(1 - beta_draw(sample.number("alpha"), random)) / 2;
  const Shape& shape = sample.input(0).shape();
  if (shape.elements() == 0) throw SampleError("the image is empty");
  Strided from = partner(sample, 0);
  Strided to = sample.allocate_output(0, shape);
  copy_elements(sample, sample.input(0), to);
  const int first = sample.node().inputs[0].layout == "CHW" ? 1 : 0;
  for (const int axis : {first, first + 1}) {
    const std::int64_t centre = random.below(shape[axis]);
    const auto reach = static_cast<std::int64_t>(half_side * static_cast<double>(shape[axis]));
    const std::int64_t begin = std::max<std::int64_t>(centre - reach, 0);
    const std::int64_t size = std::min(centre + reach, shape[axis]) - begin;
    from = from.window(axis, begin, size);
    to = to.window(axis, begin, size);
  }
  copy_elements(sample, from, to);
  mix_as<float>(sample, 1,
                1 - static_cast<float>(to.shape.elements()) / static_cast<float>(shape.elements()));
}

std::vector<TensorSpec> infer(const BoundNode& node) {
  if (node.node.op == "cutmix") {
    ImageSpec::of_input(node);
  } else {
    expect_input(node, 0,
                 node.inputs[0].dtype == DType::uint8 || node.inputs[0].dtype == DType::float32,
                 "uint8 or float32");
  }
  expect_input(node, 1, node.inputs[1].dtype == DType::float32,
               "float32 labels, such as those of one_hot");
  return node.inputs;
}

Schema mixing_schema(const char* name, const std::string& doc) {
  return {.name = name,
          .doc = doc +
                 " Each sample draws its own share. Its partner is the good sample before it in "
                 "the batch; the first takes the last.",
          .tolerance = "NumPy, within 1e-5 for the share that it drew, or 1 in uint8",
          .min_inputs = 2,
          .max_inputs = 2,
          .outputs = {"image", "label"},
          .arguments = {arg::real("alpha", "Shares are drawn from Beta(alpha, alpha).", 1)
                            .within(1e-3, 1e6)
                            .per_sample()},
          .random = true,
          .mixes_batch = true,
          .infer = infer};
}

}  // namespace

void add_mixing_operators(Registry& registry) {
  registry.add_function(mixing_schema("mixup", "Blends an image and its label with a partner's."),
                        mixup);
  Schema pasting = mixing_schema(
      "cutmix", "Pastes a window of a partner over an image, and blends their labels by area.");
  pasting.treatment = Treatment::moves;
  pasting.takes_image = always;
  registry.add_function(pasting, cutmix);
}

}  // namespace headrace
