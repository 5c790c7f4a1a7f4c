#include "tests/support/random_graphs.h"

#include "tools/demo/synthetic_image.h"

namespace headrace::test {
namespace {

// Every scalar is an int64, and every image uint8 HWC, so that any two can meet in a merge.
class RandomProgram {
 public:
  RandomProgram(GraphBuilder& graph, int seed, bool on_gpu) : graph_(graph), random_({}, 2, seed) {
    // The draw comes before the reader, so debug mode must compute it again.
    scalars_.push_back(draw());
    scalars_.push_back(graph.add("readers.range", {}, {{"count", 13}, {"random_shuffle", true}}));
    const Call source = graph.add("external_source", {},
                                  {{"dtype", "uint8"},
                                   {"layout", "HWC"},
                                   {"count", 13},
                                   {"random_shuffle", true},
                                   {"shape", {-1, -1, 3}}},
                                  {.name = "in"});
    images_.push_back(on_gpu ? source.gpu() : source.cpu());
  }

  std::vector<Keyword> grow(int depth) {
    const std::size_t scalar_count = scalars_.size();
    const std::size_t image_count = images_.size();
    for (int count = depth == 0 ? 7 : 2; count > 0; --count) add_one(depth);
    std::vector<Keyword> results = {{"scalar", scalars_.back()}, {"image", images_.back()}};
    scalars_.resize(scalar_count);
    images_.resize(image_count);
    return results;
  }

 private:
  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[std::ssize(choices) - 1 -
                   random_.below(std::min<std::int64_t>(std::ssize(choices), 9))];
  }

  Edge draw() { return graph_.compute("int64($0 * 9)", {graph_.add("random.uniform")}); }

  void add_one(int depth) {
    const Edge scalar = pick(scalars_);
    const Edge other = pick(scalars_);
    const Edge image = images_.back();
    switch (random_.below(depth < 3 ? 8 : 6)) {
      case 0:
        return scalars_.push_back(
            graph_.compute(pick<std::string>({"$0 * 3 - $1", "max($0, $1) ^ 5", "$0 % ($1 + 2)",
                                              "int64(exp($0 / 7) + sin($1))"}),
                           {scalar, other}));
      case 1:
        return scalars_.push_back(graph_.compute("$0 + $1", {scalar, draw()}));
      case 2: {
        const Edge scaled =
            graph_.compute(pick<std::string>({"$0 * 0.5 + $1", "$0 // ($1 % 11)", "sqrt($0) * $1",
                                              "float16($0) - $1", "($0 / 255) ** 0.7 * 200 + $1"}),
                           {image, scalar});
        const Edge shifted = graph_.compute("$0 + $1", {scaled, {1.5, 20, -3}});
        return images_.push_back(graph_.add("cast", {shifted}, {{"dtype", "uint8"}}));
      }
      case 3: {
        const Call pair =
            graph_.add("random_resized_crop", {Edge::sets({image, pick(images_)})},
                       {{"size", {9, 14}}, {"interp_type", PerSet{{"linear", "nearest"}}}});
        return images_.push_back(
            graph_.compute("uint8($0 / 2 + $1 / 2)", {pair.set(0), pair.set(1)}));
      }
      case 4:
        return images_.push_back(
            graph_.add("flip", {image}, {{"horizontal", graph_.compute("$0 & 1", {scalar})}}));
      case 5:
        return images_.push_back(graph_.add("subscript",
                                            {image, graph_.compute("$0 % 3 + 1", {scalar})},
                                            {{"index", "::$1, ::-1"}}));
      default: {
        const auto branch = [&] { return grow(depth + 1); };
        const Call merged = graph_.cond_many(
            graph_.compute(pick<std::string>({"$0 % 2", "$0 > 2", "$0 % 5 == 0", "$0 > 1000"}),
                           {scalar}),
            branch, branch);
        scalars_.push_back(merged["scalar"]);
        images_.push_back(merged["image"]);
      }
    }
  }

  GraphBuilder& graph_;
  RandomStream random_;
  std::vector<Edge> scalars_;
  std::vector<Edge> images_;
};

}  // namespace

void add_random_program(GraphBuilder& graph, int seed, bool on_gpu) {
  for (const auto& [name, operand] : RandomProgram(graph, seed, on_gpu).grow(0))
    graph.output(name, operand);
}

RunOptions random_program_options(int seed) {
  RunOptions options{.epochs = 2, .on_error = seed % 2 == 0 ? OnError::skip : OnError::replace};
  options.resources.external_sources["in"] = [](SampleKey key) {
    return synthetic_image(key.sample_id, 5 + 3 * key.sample_id, 40 - key.sample_id);
  };
  return options;
}

Call add_random_image_operator(GraphBuilder& graph, const Edge& input, RandomStream& random,
                               std::int64_t largest_side) {
  const auto pick = [&](const std::vector<std::string>& choices) {
    return choices[random.below(std::ssize(choices))];
  };
  const auto side = [&] { return 1 + random.below(largest_side); };
  const Keyword filter{"interp_type", pick({"nearest", "linear", "cubic", "lanczos"})};
  const Keyword policy{"out_of_bounds_policy", pick({"pad", "trim_to_shape", "trim_to_shape"})};
  const Call coin = graph.add("random.coin_flip");
  const Call place = graph.add("random.uniform", {}, {{"range", {0, 1}}});
  switch (random.below(5)) {
    case 0:
      return graph.add("resize", {input},
                       {{"resize_longer", side()}, filter, {"antialias", random.below(2)}});
    case 1:
      return graph.add("random_resized_crop", {input}, {{"size", {side(), side()}}, filter});
    case 2:
      return graph.add(
          "crop", {input},
          {{"crop", {side(), side()}}, {"crop_pos_x", place}, policy, {"fill_values", 7}});
    case 3:
      return graph.add("flip", {input},
                       {{"horizontal", coin}, {"vertical", graph.add("random.coin_flip")}});
    default:
      return graph.add("crop_mirror_normalize", {input},
                       {{"crop_w", side()},
                        policy,
                        {"mirror", coin},
                        {"mean", 100.3},
                        {"std", 57.1},
                        {"shift", 0.1},
                        {"pad_output", random.below(4) == 0},
                        {"dtype", pick({"float32", "float32", "float16", "uint8", "int8"})},
                        {"output_layout", pick({"CHW", "HWC"})}});
  }
}

}  // namespace headrace::test
