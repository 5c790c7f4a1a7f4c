#include <cmath>
#include <numeric>

#include "tests/support/support.h"

namespace headrace::test {
namespace {

template <typename T = std::uint8_t>
Tensor counting(const Shape& shape) {
  std::vector<T> values(shape.elements());
  std::iota(values.begin(), values.end(), T{1});
  return Tensor::of<T>(shape, values);
}

Numbers draws(const std::string& op) {
  return numbers_of(run_all(parse("ops: {r: {shape: 20000, " + op + "}}\noutputs: {r: r}"),
                            {.steps = 1})[0]["r"][0]);
}

double moment(const Numbers& numbers, int power) {
  double sum = 0;
  for (const double number : numbers) sum += std::pow(number, power);
  return sum / static_cast<double>(numbers.size());
}

TEST(Operators, Cast) {
  const Tensor input = Tensor::of<float>({4}, std::vector{-3.F, 1.5F, 254.4F, 1e9F});
  EXPECT_THAT(numbers_of(result_of({"cast", {{"dtype", "uint8"}}}, input)),
              ElementsAre(0, 2, 254, 255));
}

TEST(Operators, FlipFollowsTheLayout) {
  EXPECT_THAT(numbers_of(result_of("flip", counting({1, 2, 2}), "HWC")), ElementsAre(3, 4, 1, 2));
  EXPECT_THAT(numbers_of(result_of("flip", counting<float>({2, 1, 2}), "CHW")),
              ElementsAre(2, 1, 4, 3));
  EXPECT_THAT(
      numbers_of(result_of({"flip", {{"horizontal", 0}, {"vertical", 1}}}, counting({2, 2}))),
      ElementsAre(3, 4, 1, 2));
}

TEST(Operators, CropPlacesPadsAndTrims) {
  const auto crop = [](std::int64_t width, std::vector<Keyword> keywords) {
    return numbers_of(result_of({"crop", std::move(keywords)}, counting({1, width})));
  };
  EXPECT_THAT(crop(3, {{"crop_w", 2}}), ElementsAre(1, 2));  // 0.5 rounds to 0,
  EXPECT_THAT(crop(5, {{"crop_w", 2}}), ElementsAre(3, 4));  // and 1.5 to 2.
  EXPECT_THAT(crop(5, {{"crop_w", 2}, {"crop_pos_x", 1}}), ElementsAre(4, 5));
  EXPECT_THAT(crop(2, {{"crop_w", 5}, {"out_of_bounds_policy", "pad"}, {"fill_values", 9}}),
              ElementsAre(9, 1, 2, 9, 9));
  EXPECT_THAT(crop(2, {{"crop", 5}, {"out_of_bounds_policy", "trim_to_shape"}}), ElementsAre(1, 2));
  EXPECT_THAT(error_of<SampleError>([&] {
                crop(2, {{"crop_w", 5}});
              }),
              HasSubstr("does not fit an image 2 wide"));
}

TEST(Operators, CropMirrorNormalize) {
  const Tensor image = counting({1, 2, 3});
  const auto normalize = [&](std::vector<Keyword> keywords) {
    keywords.insert(keywords.end(), {{"mean", {1, 2, 3}}, {"std", {1, 2, 4}}, {"mirror", true}});
    return result_of({"crop_mirror_normalize", keywords}, image, "HWC");
  };
  EXPECT_EQ(normalize({}).shape(), Shape({3, 1, 2}));
  EXPECT_THAT(numbers_of(normalize({})), ElementsAre(3, 0, 1.5, 0, 0.75, 0));
  const Tensor half = normalize({{"dtype", "float16"},
                                 {"output_layout", "HWC"},
                                 {"pad_output", true},
                                 {"scale", 2},
                                 {"shift", 1}});
  EXPECT_EQ(half.dtype(), DType::float16);
  EXPECT_THAT(numbers_of(half), ElementsAre(7, 4, 2.5, 0, 1, 1, 1, 0));
  EXPECT_THAT(
      numbers_of(result_of({"crop_mirror_normalize", {{"mean", 1}}}, counting<float>({1, 2}))),
      ElementsAre(0, 1));
}

TEST(Operators, ResizeChoosesSizesAsTorchvisionDoes) {
  const auto shape = [](std::vector<Keyword> keywords) {
    return result_of({"resize", std::move(keywords)}, counting({30, 47})).shape();
  };
  EXPECT_EQ(shape({{"resize_shorter", 10}}), Shape({10, 15}));
  EXPECT_EQ(shape({{"resize_shorter", 10}, {"max_size", 12}}), Shape({8, 12}));
  EXPECT_EQ(shape({{"resize_longer", 10}}), Shape({6, 10}));
  EXPECT_EQ(shape({{"resize_x", 1}}), Shape({1, 1}));
  EXPECT_EQ(shape({{"size", {5, 2}}}), Shape({5, 2}));
  EXPECT_THAT(error_of<SampleError>([&] {
                shape({{"resize_shorter", 100'000}});
              }),
              HasSubstr("over the limit"));
}

TEST(Operators, ResizeKeepsOtherTypesUnrounded) {
  EXPECT_THAT(numbers_of(result_of({"resize", {{"size", {1, 4}}}}, counting<float>({1, 2}))),
              ElementsAre(1, 1.25, 1.75, 2));
  EXPECT_THAT(numbers_of(result_of({"resize", {{"size", {1, 2}}, {"antialias", false}}},
                                   counting<float>({1, 8}))),
              ElementsAre(2.5, 6.5));
}

TEST(Operators, PerSampleArgumentsAreCheckedPerSample) {
  const Graph graph = parse(R"(
ops:
  side: {op: readers.range, count: 4}
  image: {op: constant, idata: 1, shape: [8, 8]}
  out: {op: resize, inputs: [image], size: {from: side}}
outputs: {out: out})");
  Pipeline pipeline(graph, {.on_error = OnError::skip});
  EXPECT_EQ(drain(pipeline).back()["out"][0].shape(), Shape({3, 3}));
  ASSERT_THAT(pipeline.passed_over(), SizeIs(1));
  EXPECT_EQ(pipeline.passed_over()[0].message,
            "p.yaml:5: out (resize): sample 0: argument 'size' must be at least 1, not 0");
}

TEST(Operators, RandomDrawsFollowTheirDistributions) {
  EXPECT_NEAR(moment(draws("op: random.coin_flip, probability: 0.2"), 1), 0.2, 0.01);
  const Numbers uniform = draws("op: random.uniform");
  EXPECT_NEAR(moment(uniform, 1), 0, 0.02);
  EXPECT_NEAR(moment(uniform, 2), 1.0 / 3, 0.01);
  EXPECT_LT(std::ranges::max(draws("op: random.uniform, dtype: float16")), 1);
  EXPECT_NEAR(moment(draws("op: random.uniform, range: [0, 4], dtype: int32"), 1), 1.5, 0.03);
  EXPECT_NEAR(moment(draws("op: random.uniform, values: [1, 10]"), 1), 5.5, 0.1);
  EXPECT_NEAR(moment(draws("op: random.normal, mean: 5, stddev: 2"), 2), 29, 0.5);
  EXPECT_NEAR(moment(draws("op: random.normal"), 4), 3, 0.2);
  EXPECT_EQ(result_of("random.normal", counting({2, 5})).shape(), Shape({2, 5}));
}

}  // namespace
}  // namespace headrace::test
