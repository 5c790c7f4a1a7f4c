// A plugin with one operator. Try: headrace ops my.threshold --plugin libexample-plugin.so

#include "operators/plugin.h"

#include <algorithm>

using namespace headrace;

HEADRACE_PLUGIN(registry) {
  registry.add_function(
      {
          .name = "my.threshold",
          .doc = "Makes every value from a level up 255, and the rest 0.",
          .min_inputs = 1,
          .max_inputs = 1,
          .arguments = {arg::real("level", "The lowest value that becomes 255.", 128).per_sample()},
          .infer =
              [](const BoundNode& node) {
                if (node.inputs[0].dtype != DType::uint8) throw GraphError("needs uint8");
                return node.inputs;
              },
      },
      [](SampleContext& sample) {
        const double level = sample.number("level");
        const Tensor& input = sample.input(0);
        Tensor& output = sample.allocate_output(0, input.shape());
        std::ranges::transform(input.values<std::uint8_t>(),
                               output.mutable_values<std::uint8_t>().begin(),
                               [&](std::uint8_t value) { return value < level ? 0 : 255; });
      });
}
