#include <algorithm>
#include <cmath>

#include "operators/families.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

// Returns the range [begin, end) of the axes that are not reduced. They must be neighbours, so that
// the input can be seen as a sweeps::Grouping.
std::pair<int, int> kept_axes(const BoundNode& node) {
  const std::vector<int> reduced = chosen_axes(node);
  std::vector<int> kept = all_axes(node.inputs[0].shape.rank());
  std::erase_if(kept,
                [&](int axis) { return reduced.empty() || std::ranges::count(reduced, axis) > 0; });
  if (kept.empty()) return {0, 0};
  if (kept.back() - kept.front() + 1 != std::ssize(kept))
    throw GraphError(
        "the axes that it does not reduce must be neighbours; transpose its input first");
  return {kept.front(), kept.back() + 1};
}

sweeps::Grouping grouping_of(const BoundNode& node, const Shape& shape) {
  const auto [begin, end] = kept_axes(node);
  const auto product = [&](int from, int to) {
    return Shape({shape.begin() + from, shape.begin() + to}).elements();
  };
  return {product(0, begin), product(begin, end), product(end, shape.rank())};
}

void normalize(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const Tensor& input = sample.input(0);
  const Tensor& output = sample.allocate_output(0, input.shape());
  if (input.shape().elements() == 0) return;
  const sweeps::Grouping grouping = grouping_of(node, input.shape());
  const auto [outer, groups, inner] = grouping;
  const auto given = [&](const char* name) {
    return one_each(node.has(name) ? sample.numbers(name) : std::vector{std::nan("")},
                    grouping.groups, name, "results of the reduction");
  };
  const std::vector<double> means = given("mean");
  const std::vector<double> deviations = given("stddev");
  const bool is_known = node.has("mean") && node.has("stddev");
  const double scale = node.real("scale");
  const double epsilon = node.real("epsilon");
  std::vector<float> table;
  for (std::int64_t group = 0; group < groups; ++group) {
    const double deviation = std::sqrt(deviations[group] * deviations[group] + epsilon);
    if (deviation == 0) throw SampleError("argument 'stddev' must not hold 0");
    table.insert(table.end(),
                 {static_cast<float>(means[group]),
                  static_cast<float>(is_known ? scale / deviation : deviations[group])});
  }

  sweeps::Rescale rescale{grouping, nullptr, static_cast<float>(node.real("shift"))};
  Tensor pairs;
  if (!is_known) {
    const Tensor moments = sample.scratch(DType::float64, {groups, grouping.chunks(), 2});
    pairs = sample.scratch(DType::float32, {groups, 2});
    const auto degrees = static_cast<double>(grouping.members() - node.integer("ddof"));
    submit(sample, {sweeps::ChunkMoments{grouping}, groups, grouping.chunks()}, input, moments);
    submit(sample, {sweeps::JoinMoments{grouping, scale, epsilon, degrees}, 1, groups}, moments,
           pairs, as_table(table));
    rescale.pairs = reinterpret_cast<const float*>(pairs.buffer().get());
  }
  const std::int64_t columns = inner > 1 ? inner : groups;
  submit(sample, {rescale, outer * groups * inner / columns, columns}, input, output,
         as_table(table));
}

TensorSpec infer(const BoundNode& node) {
  expect_pixel_type(node);
  kept_axes(node);
  refuse_unit_statistics(node, "stddev");
  return {dtype_named(node.text("dtype")), node.inputs[0].shape, node.inputs[0].layout};
}

}  // namespace

void add_normalize_operator(Registry& registry) {
  registry.add_function(
      with_output(
          infer,
          {.name = "normalize",
           .doc = "Computes `scale * (input - mean) / stddev + shift`, with each sample's own mean "
                  "and standard deviation unless they are given. Constant data becomes `shift`.",
           .tolerance = "NumPy, within 1e-5",
           .arguments = with_axes(
               "The axes to reduce; by default all. The others must be neighbours.",
               {arg::reals("mean", "For all results of the reduction or for each.").per_sample(),
                arg::reals("stddev", "Likewise.").at_least(0).per_sample(),
                arg::real("scale", "Multiplies the result.", 1),
                arg::real("shift", "Is added last.", 0),
                arg::real("epsilon", "Is added to the variance.", 0).at_least(0),
                arg::integer("ddof", "Is taken from the count that divides the squares.", 0)
                    .at_least(0),
                arg::text("dtype", "The output's element type.", "float32")
                    .one_of({"uint8", "uint16", "float32"})}),
           .supports_gpu = true}),
      normalize);
}

}  // namespace headrace
