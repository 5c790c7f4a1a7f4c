// Operators that fill a tensor with random draws.

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "operators/families.h"

namespace headrace {
namespace {

class RandomOperator : public Operator {
 public:
  explicit RandomOperator(const BoundNode& node) : shape_(node.outputs[0].shape) {}

 protected:
  // Fills the output by one call of `draw` per element. `draw` returns a double. It gets the random
  // stream, and a zero whose type tells it the output's element type.
  template <typename Draw>
  void fill(SampleContext& sample, const Draw& draw) const {
    Tensor& output =
        sample.allocate_output(0, sample.input_count() > 0 ? sample.input(0).shape() : shape_);
    RandomStream stream = sample.random();
    visit_dtype(output.dtype(), [&]<typename T>(T zero) {
      for (T& element : output.mutable_values<T>()) element = saturate_cast<T>(draw(stream, zero));
    });
  }

 private:
  Shape shape_;
};

class CoinFlip final : public RandomOperator {
 public:
  explicit CoinFlip(const BoundNode& node)
      : RandomOperator(node), probability_(node, "probability") {}

  void run(SampleContext& sample) const override {
    const double probability = sample.number(probability_);
    fill(sample,
         [&](RandomStream& stream, auto) { return stream.uniform() < probability ? 1.0 : 0.0; });
  }

 private:
  SampleArgument probability_;
};

template <typename Failure>
void check_range(const std::vector<double>& range) {
  if (range[0] > range[1] || !std::isfinite(range[1] - range[0])) {
    throw Failure(fmt::format("argument 'range' must rise, but is [{}, {}]", range[0], range[1]));
  }
}

class Uniform final : public RandomOperator {
 public:
  explicit Uniform(const BoundNode& node)
      : RandomOperator(node), range_(node, "range"), values_(node, "values") {}

  void run(SampleContext& sample) const override {
    if (values_.has_value()) {
      const std::vector<double> values = sample.numbers(values_);
      fill(sample,
           [&](RandomStream& stream, auto) { return values[stream.below(std::ssize(values))]; });
      return;
    }
    const std::vector<double> range = sample.numbers(range_);
    check_range<SampleError>(range);
    fill(sample, [&]<typename T>(RandomStream& stream, T) {
      if constexpr (std::is_integral_v<T>) {
        return std::floor(stream.uniform(std::ceil(range[0]), std::ceil(range[1])));
      } else {
        // Rounding to T may give the upper end, which the range excludes. The lower end is used
        // then.
        const auto rounded =
            static_cast<double>(saturate_cast<T>(stream.uniform(range[0], range[1])));
        return rounded < range[1] ? rounded : range[0];
      }
    });
  }

 private:
  SampleArgument range_;
  SampleArgument values_;
};

class Normal final : public RandomOperator {
 public:
  explicit Normal(const BoundNode& node)
      : RandomOperator(node), mean_(node, "mean"), stddev_(node, "stddev") {}

  void run(SampleContext& sample) const override {
    const double mean = sample.number(mean_);
    const double stddev = sample.number(stddev_);
    fill(sample, [&](RandomStream& stream, auto) { return mean + stddev * stream.normal(); });
  }

 private:
  SampleArgument mean_;
  SampleArgument stddev_;
};

class Beta final : public RandomOperator {
 public:
  using RandomOperator::RandomOperator;

  void run(SampleContext& sample) const override {
    const double alpha = sample.number("alpha");
    const double beta = sample.number("beta");
    fill(sample, [&](RandomStream& stream, auto) { return stream.beta(alpha, beta); });
  }
};

Shape chosen_shape(const BoundNode& node, const Shape& options) {
  std::vector<std::int64_t> extents = node.list<std::int64_t>("shape");
  if (options.rank() > 0) extents.insert(extents.end(), options.begin() + 1, options.end());
  return Shape(extents);
}

void choose(SampleContext& sample) {
  const Tensor& options = sample.input(0);
  const bool is_count = options.shape().rank() == 0;
  const std::int64_t count =
      is_count ? saturate_cast<std::int64_t>(options.number(0)) : options.shape()[0];
  if (count < 1) throw SampleError("there is nothing to choose from");
  std::vector<double> sums;
  if (sample.node().has("p")) {
    sums = sample.numbers("p");
    if (std::ssize(sums) != count)
      throw SampleError(
          fmt::format("argument 'p' has {} values for {} options", sums.size(), count));
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
    if (sums.back() == 0) throw SampleError("argument 'p' is all zeros");
  }
  RandomStream stream = sample.random();
  const auto draw = [&]() -> std::int64_t {
    if (sums.empty()) return stream.below(count);
    return std::upper_bound(sums.begin(), sums.end() - 1, stream.uniform() * sums.back()) -
           sums.begin();
  };
  Tensor& output = sample.allocate_output(0, chosen_shape(sample.node(), options.shape()));
  if (is_count) {
    return visit_dtype(output.dtype(), [&]<typename T>(T) {
      for (T& element : output.mutable_values<T>()) element = saturate_cast<T>(draw());
    });
  }
  const std::span<std::byte> bytes = output.mutable_bytes();
  for (auto place = bytes.begin(); place != bytes.end();)
    place = std::ranges::copy(options.slice(draw()).bytes(), place).out;
}

TensorSpec infer_choice(const BoundNode& node) {
  const TensorSpec& options = node.inputs[0];
  expect_input(node, 0, options.shape.rank() > 0 || !is_float(options.dtype),
               "options along an axis, or a count");
  return {options.dtype, chosen_shape(node, options.shape)};
}

std::vector<TensorSpec> infer(const BoundNode& node) {
  TensorSpec spec{.shape = Shape(node.list<std::int64_t>("shape"))};
  if (!node.inputs.empty()) {
    if (node.has("shape")) throw GraphError("give an input or 'shape', not both");
    spec = node.inputs[0];
  }
  spec.dtype = dtype_named(node.text("dtype"));
  return {spec};
}

Schema random_schema(const char* name, const std::string& doc, DType dtype,
                     std::vector<ArgumentSpec> arguments) {
  arguments.push_back(arg::integers("shape", "By default a scalar.").at_least(0));
  arguments.push_back(
      arg::text("dtype", "The output's element type.", name_of(dtype)).one_of(dtype_names()));
  return {.name = name,
          .doc = doc + " Given an input, it takes that input's shape.",
          .max_inputs = 1,
          .arguments = std::move(arguments),
          .random = true,
          .light = true,
          .may_draw_per_batch = true,
          .infer = infer};
}

}  // namespace

void add_random_operators(Registry& registry) {
  registry.add_function(
      with_output(
          infer_choice,
          {.name = "random.choice",
           .doc = "Draws entries of its input's first axis, with replacement. A scalar input n "
                  "stands for 0 to n - 1.",
           .tolerance = "NumPy, in distribution",
           .arguments = {arg::reals("p", "The weight of each option; by default all the same.")
                             .within(0, 1e100)
                             .per_sample(),
                         arg::integers("shape", "How many to draw; by default one.").at_least(0)},
           .random = true,
           .light = true,
           .may_draw_per_batch = true}),
      choose);
  registry.add<Beta>(
      random_schema("random.beta", "Draws from a beta distribution.", DType::float32,
                    {arg::real("alpha", "Its first parameter.", 1).per_sample().within(1e-6, 1e9),
                     arg::real("beta", "Its second.", 1).per_sample().within(1e-6, 1e9)}));
  registry.add<CoinFlip>(random_schema(
      "random.coin_flip", "Draws 1 or 0.", DType::int32,
      {arg::real("probability", "The chance of a 1.", 0.5).per_sample().within(0, 1)}));
  registry.add<Normal>(
      random_schema("random.normal", "Draws from a normal distribution.", DType::float32,
                    {arg::real("mean", "The mean.", 0).per_sample(),
                     arg::real("stddev", "The standard deviation.", 1).per_sample().at_least(0)}));

  Schema uniform = random_schema(
      "random.uniform", "Draws evenly from a range or a list.", DType::float32,
      {arg::reals("range", "From the first number up to, but without, the second.",
                  std::vector{-1, 1})
           .per_sample()
           .length(2),
       arg::reals("values", "The numbers to draw from, in place of a range.").per_sample()});
  uniform.infer = [](const BoundNode& node) {
    node.exclude_each_other({"range", "values"});
    check_range<GraphError>(node.list<double>("range"));
    return infer(node);
  };
  registry.add<Uniform>(uniform);
}

}  // namespace headrace
