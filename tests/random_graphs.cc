#include "tests/random_graphs.h"

namespace headrace::test {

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
