// MixUp and CutMix.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/build/frames.h"
#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/sweeps/strided.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

// The image and the label of the sample that this one is mixed with.
using Partner = std::array<const Tensor*, 2>;

class Mix final : public StepOperator {
 public:
  using Blend = void (*)(SampleContext&, const Partner&);
  explicit Mix(Blend blend) : blend_(blend) {}

  void run_step(const StepContext& step, StepDone done) const override {
    const auto task = [blend = blend_, places = step.sound_places(), images = &step.input(0),
                       labels = &step.input(1)](SampleContext& sample) {
      const auto own = std::ranges::lower_bound(places, sample.index());
      const std::size_t place = own == places.begin() ? places.back() : *std::prev(own);
      const Partner partner = {&(*images)[place], &(*labels)[place]};
      for (const int input : {0, 1}) {
        const Shape& shape = sample.input(input).shape();
        if (partner[input]->shape() == shape) continue;
        throw Error(fmt::format("needs samples of one shape, but has {} and {}; resize them first",
                                to_string(partner[input]->shape()), to_string(shape)));
      }
      blend(sample, partner);
    };
    step.for_each_sample(task, std::move(done));
  }

 private:
  Blend blend_;
};

Registry::Factory mixing_by(Mix::Blend blend) {
  return [blend](const BoundNode&, const Resources&) { return std::make_unique<Mix>(blend); };
}

void mix(SampleContext& sample, const Partner& partner, int input, float share) {
  const Tensor& own = sample.input(input);
  submit(sample, {sweeps::MixTwo{partner[input]->buffer().get(), share}, 1, own.shape().elements()},
         own, sample.allocate_output(input, own.shape()));
}

void mixup(SampleContext& sample, const Partner& partner) {
  const double alpha = sample.number("alpha");
  const auto share = static_cast<float>(sample.random().beta(alpha, alpha));
  mix(sample, partner, 0, share);
  mix(sample, partner, 1, share);
}

void cutmix(SampleContext& sample, const Partner& partner) {
  RandomStream random = sample.random();
  const double half_side =
      std::sqrt(1 - random.beta(sample.number("alpha"), sample.number("alpha"))) / 2;
  const Shape& shape = sample.input(0).shape();
  if (shape.elements() == 0) throw SampleError("the image is empty");
  Strided from = *partner[0];
  Strided to = sample.allocate_output(0, shape);
  copy_elements(sample, sample.input(0), to);
  const std::string& layout = sample.node().inputs[0].layout;
  const int first = layout.empty() ? 0 : static_cast<int>(layout.find('H'));
  for (const int axis : {first, first + 1}) {
    const std::int64_t centre = random.below(shape[axis]);
    const auto reach = static_cast<std::int64_t>(half_side * static_cast<double>(shape[axis]));
    const std::int64_t begin = std::max<std::int64_t>(centre - reach, 0);
    const std::int64_t size = std::min(centre + reach, shape[axis]) - begin;
    from = from.window(axis, begin, size);
    to = to.window(axis, begin, size);
  }
  copy_elements(sample, from, to);
  mix(sample, partner, 1,
      1 - static_cast<float>(to.shape.elements()) / static_cast<float>(shape.elements()));
}

std::vector<TensorSpec> infer(const BoundNode& node) {
  if (node.schema->takes_image) {
    if (!is_clip(node.inputs[0])) ImageSpec::of_input(node);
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
                 " Each sample draws its own share, unless `per_batch` is set as in torchvision. "
                 "Its partner is the good sample before it in "
                 "the batch; the first takes the last.",
          .tolerance = "NumPy, within 1e-5 for the share that it drew, or 1 in uint8",
          .min_inputs = 2,
          .max_inputs = 2,
          .outputs = {"image", "label"},
          .arguments = {arg::real("alpha", "Shares are drawn from Beta(alpha, alpha).", 1)
                            .within(1e-3, 1e6)
                            .per_sample()},
          .supports_gpu = true,
          .random = true,
          .may_draw_per_batch = true,
          .mixes_batch = true,
          .infer = infer};
}

}  // namespace

void add_mixing_operators(Registry& registry) {
  registry.add(mixing_schema("mixup", "Blends an image and its label with a partner's."),
               mixing_by(mixup));
  Schema pasting = mixing_schema(
      "cutmix", "Pastes a window of a partner over an image, and blends their labels by area.");
  pasting.treatment = Treatment::moves;
  pasting.takes_image = always;
  registry.add(pasting, mixing_by(cutmix));
}

}  // namespace headrace
