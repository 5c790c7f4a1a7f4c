// Builds a pipeline in C++, adds an operator of its own, and iterates the batches.
// Usage: example-embed PHOTOS

#include <algorithm>
#include <iostream>

#include "actors/headrace.h"

namespace {

using namespace headrace;

// Inverts every value from a threshold up.
class Solarize final : public Operator {
 public:
  explicit Solarize(const BoundNode& node) : threshold_(node, "threshold") {}

  static Schema schema() {
    return {
        .name = "my.solarize",
        .min_inputs = 1,
        .max_inputs = 1,
        .arguments =
            {arg::real("threshold", "The lowest value that is inverted.", 128).per_sample()},
        .infer =
            [](const BoundNode& node) {
              if (node.inputs[0].dtype != DType::uint8) throw GraphError("needs uint8");
              return node.inputs;
            },
    };
  }

  void run(SampleContext& sample) const override {
    const double threshold = sample.number(threshold_);
    const Tensor& input = sample.input(0);
    Tensor& output = sample.allocate_output(0, input.shape());
    std::ranges::transform(
        input.values<std::uint8_t>(), output.mutable_values<std::uint8_t>().begin(),
        [&](std::uint8_t value) { return value < threshold ? value : 255 - value; });
  }

 private:
  SampleArgument threshold_;
};

void train_on(const char* photos) {
  Registry registry = Registry::builtin();
  registry.add<Solarize>(Solarize::schema());

  GraphBuilder graph(registry.schemas());
  const Call files =
      graph.add("readers.file", {}, {{"file_root", photos}, {"random_shuffle", true}});
  const Call photo = graph.add("decoders.image", {files["data"]});
  const Call window = graph.add("random_resized_crop", {photo}, {{"size", {224, 224}}});
  const Call threshold = graph.add("random.uniform", {}, {{"range", {128, 256}}});
  graph.output("image", graph.add("my.solarize", {window}, {{"threshold", threshold}}));
  graph.output("label", files["label"]);

  Pipeline pipeline(graph.build(/*batch_size=*/64, /*seed=*/1), {.epochs = 2}, registry);
  for (const StepResult& step : pipeline) {
    const Tensor images = step["image"].stacked();
    std::cout << "epoch " << step.epoch << ": " << to_string(images.shape()) << ", first label "
              << step["label"][0].values<std::int32_t>()[0] << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("usage: example-embed PHOTOS");
  train_on(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
