// Operators that take from other samples of the batch. A sample's number counts the samples that
// are in the operator's branch.
#include <fmt/format.h>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/sweeps/strided.h"

namespace headrace {
namespace {

class BatchPermutation final : public StepOperator {
 public:
  explicit BatchPermutation(const BoundNode& node) : node_(node) {}

  void run_step(const StepContext& step, StepDone done) const override {
    std::vector<std::size_t> places = step.sound_places();
    const std::int64_t count = std::ssize(places);
    RandomStream random(node_.random_key, step.epoch(), step.sample_ids().front());
    const bool must_move = node_.flag("no_fixed_points") && count > 1;
    std::vector<std::int64_t> order = random.permutation(count);
    for (std::int64_t index = 0; index < count; ++index) {
      if (node_.flag("allow_repetitions")) {
        order[index] =
            must_move ? (index + 1 + random.below(count - 1)) % count : random.below(count);
      } else if (must_move && order[index] == index) {
        order = random.permutation(count);  // One in e has no fixed point.
        index = -1;
      }
    }
    step.for_each_sample(
        [places = std::move(places), order = std::move(order)](SampleContext& sample) {
          const std::int64_t drawn =
              order[std::ranges::lower_bound(places, sample.index()) - places.begin()];
          sample.set_output<std::int32_t>(0, {}, std::array{static_cast<std::int32_t>(drawn)});
        },
        std::move(done));
  }

 private:
  const BoundNode& node_;
};

// The first input of each sample.
class Neighbours {
 public:
  explicit Neighbours(const Batch& batch) {
    for (const Sample& sample : batch.samples) {
      if (!sample.is_absent()) samples_.push_back(&sample);
    }
  }

  std::int64_t size() const { return std::ssize(samples_); }

  // A step that has a bad sample is computed again or not used, so any stand-in for that will do.
  const Tensor& at(std::int64_t number, const SampleContext& asker) const {
    if (number >= size())
      throw Error(fmt::format("asks for sample {} of a batch of {}", number, size()));
    return samples_[number]->gap ? asker.input(0) : samples_[number]->tensor;
  }

  std::int64_t number_of(const Tensor& own) const {
    return std::ranges::find(samples_, &own, [](const Sample* sample) { return &sample->tensor; }) -
           samples_.begin();
  }

 private:
  std::vector<const Sample*> samples_;
};

template <void (*Run)(const Neighbours&, SampleContext&)>
class AmongNeighbours final : public StepOperator {
 public:
  void run_step(const StepContext& step, StepDone done) const override {
    step.for_each_sample(std::bind_front(Run, Neighbours(step.input(0))), std::move(done));
  }
};

void take_neighbour(const Neighbours& batch, SampleContext& sample) {
  const std::vector<std::int64_t> numbers = extents_given(sample, "indices");
  const std::int64_t own =
      sample.node().is_per_sample("indices") ? 0 : batch.number_of(sample.input(0));
  if (own >= std::ssize(numbers))
    throw Error(fmt::format("has {} indices for a batch of {}", numbers.size(), batch.size()));
  const Tensor& chosen = batch.at(numbers[own], sample);
  copy_elements(sample, chosen, sample.allocate_output(0, chosen.shape()));
}

void paste_many(const Neighbours& batch, SampleContext& sample) {
  const BoundNode& node = sample.node();
  const std::vector<std::int64_t> numbers = extents_given(sample, "in_ids");
  const std::int64_t count = node.has("in_ids") ? std::ssize(numbers) : sample.input_count();
  Shape shape = sample.input(0).shape();
  for (int axis = 0; const std::int64_t side : extents_given(sample, "output_size"))
    shape[axis++] = side;
  check_image_size(shape[1], shape[0]);
  const Strided canvas = sample.allocate_output(0, shape);
  fill_elements(sample, canvas, std::array{0.0});

  for (int paste = 0; paste < count; ++paste) {
    Strided from = node.has("in_ids") ? batch.at(numbers[paste], sample) : sample.input(paste);
    Strided to = canvas;
    if (from.shape[2] != to.shape[2]) throw SampleError("its images differ in their channels");
    for (int axis = 0; axis < 2; ++axis) {
      const auto given = [&](const std::string& name, std::int64_t whole, std::int64_t fallback) {
        const bool is_share = node.has(name + "_rel");
        if (!is_share && !node.has(name)) return fallback;
        const double number = one_each(sample.numbers(is_share ? name + "_rel" : name), 2 * count,
                                       name, "sides")[2 * paste + axis];
        if (!is_share) return static_cast<std::int64_t>(number);
        const float pixels = static_cast<float>(number) * static_cast<float>(whole);
        return static_cast<std::int64_t>(name == "shapes" ? std::ceil(pixels) : pixels);
      };
      const std::int64_t source = given("in_anchors", from.shape[axis], 0);
      const std::int64_t target = given("out_anchors", to.shape[axis], 0);
      const std::int64_t size = given("shapes", from.shape[axis],
                                      std::min(from.shape[axis] - source, to.shape[axis] - target));
      if (size < 0 || source + size > from.shape[axis] || target + size > to.shape[axis])
        throw SampleError(fmt::format(
            "region {} reaches outside its image or the canvas, along axis {}", paste, axis));
      from = from.window(axis, source, size);
      to = to.window(axis, target, size);
    }
    copy_elements(sample, from, to);
  }
}

TensorSpec infer_pasted(const BoundNode& node) {
  for (const std::string name : {"in_anchors", "out_anchors", "shapes"})
    node.exclude_each_other({name, name + "_rel"});
  if (node.has("in_ids") && node.inputs.size() > 1)
    throw GraphError("with 'in_ids' it takes one input");
  TensorSpec output = node.inputs[0];
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    const TensorSpec& image = node.inputs[input];
    expect_input(node, input,
                 image.dtype == output.dtype && image.shape.rank() == 3 &&
                     (image.layout.empty() || image.layout == "HWC"),
                 "images of one type, with layout HWC");
  }
  std::vector<std::int64_t> size = node.list<std::int64_t>("output_size");
  size.resize(2, kVaries);
  for (int axis = 0; axis < 2 && node.has("output_size"); ++axis) output.shape[axis] = size[axis];
  return output;
}

}  // namespace

void add_batch_operators(Registry& registry) {
  registry.add<BatchPermutation>(
      {.name = "batch_permutation",
       .doc = "Gives each sample the number of a random sample of its batch, for `permute_batch` "
              "or `multi_paste`.",
       .tolerance = "DALI, in distribution",
       .arguments = {arg::flag("allow_repetitions", "Draws each on its own."),
                     arg::flag("no_fixed_points",
                               "No sample gets its own number, unless it is alone.")},
       .random = true,
       .light = true,
       .mixes_batch = true,
       .infer = [](const BoundNode&) { return std::vector<TensorSpec>{{DType::int32}}; }});
  registry.add<AmongNeighbours<take_neighbour>>(with_output(
      [](const BoundNode& node) { return node.inputs[0]; },
      {.name = "permute_batch",
       .doc = "Gives each sample the data of another of its batch.",
       .tolerance = "DALI, exactly",
       .arguments = {arg::integers("indices",
                                   "That one's number: a list for the batch, or one per sample.")
                         .at_least(0)
                         .required()
                         .per_sample()},
       .supports_gpu = true,
       .mixes_batch = true,
       .treatment = Treatment::keeps}));

  std::vector<ArgumentSpec> arguments = {
      arg::integers("in_ids",
                    "The samples of the batch to paste. Without it, each input is pasted.")
          .at_least(0)
          .per_sample(),
      arg::integers("output_size", "The canvas's height and width; by default the first input's.")
          .length(2)
          .within(1, limits::kImageSide)
          .per_sample()};
  for (const auto& [name, doc] :
       {std::pair<std::string, std::string>{
            "in_anchors", "Each region's first row and column in its image; by default 0."},
        {"out_anchors", "The same on the canvas."},
        {"shapes", "Its height and width; by default all that fits."}}) {
    arguments.push_back(arg::integers(name, doc).within(0, limits::kImageSide).per_sample());
    arguments.push_back(
        arg::reals(name + "_rel", "The same, as shares of the sides.").within(0, 1).per_sample());
  }
  registry.add<AmongNeighbours<paste_many>>(with_output(
      infer_pasted, {.name = "multi_paste",
                     .doc = "Pastes regions of several images on a black canvas, as for a mosaic.",
                     .tolerance = "DALI, exactly",
                     .max_inputs = 64,
                     .arguments = arguments,
                     .supports_gpu = true,
                     .mixes_batch = true,
                     .treatment = Treatment::moves}));
}

}  // namespace headrace
