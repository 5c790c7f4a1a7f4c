// Operators on the frames of a clip, or on whatever else the first axis counts.

#include <fmt/format.h>

#include "graph/build/frames.h"
#include "operators/families.h"
#include "operators/sweeps/strided.h"

namespace headrace {
namespace {

constexpr std::size_t kMostExtracted = 256;

std::int64_t checked_frame(double number, std::int64_t count) {
  const auto frame = static_cast<std::int64_t>(number);
  if (count == kVaries || frame < count) return frame;
  throw SampleError(fmt::format("its input has {} frames, and so no frame {}", count, frame));
}

TensorSpec sequence_of(const BoundNode& node, const char* argument) {
  const TensorSpec& input = node.inputs[0];
  expect_input(node, 0, input.shape.rank() > 0 && (input.layout.empty() || input.layout[0] == 'F'),
               "frames on its first axis");
  for (const double frame : node.list<std::int64_t>(argument)) checked_frame(frame, input.shape[0]);
  return input;
}

void rearrange(SampleContext& sample) {
  const Tensor& input = sample.input(0);
  const std::vector<double> order = sample.numbers("new_order");
  Shape shape = input.shape();
  shape[0] = std::ssize(order);
  const Tensor& output = sample.allocate_output(0, shape);
  for (std::int64_t place = 0; place < shape[0]; ++place) {
    copy_elements(sample, input.slice(checked_frame(order[place], input.shape()[0])),
                  output.slice(place));
  }
}

TensorSpec infer_rearranged(const BoundNode& node) {
  TensorSpec output = sequence_of(node, "new_order");
  output.shape[0] =
      node.is_per_sample("new_order") ? kVaries : std::ssize(node.list<std::int64_t>("new_order"));
  return output;
}

void extract(SampleContext& sample) {
  const Tensor& input = sample.input(0);
  for (int output = 0; const double number : sample.numbers("element_map")) {
    const Tensor frame = input.slice(checked_frame(number, input.shape()[0]));
    copy_elements(sample, frame, sample.allocate_output(output++, frame.shape()));
  }
}

std::vector<std::string> name_extracted(const Schema& schema, const Vertex& vertex) {
  const Value frames = schema.value_in(vertex, "element_map");
  const std::size_t count = frames.is_null() ? 1 : frames.get<Value::List>().size();
  if (count == 0 || count > kMostExtracted)
    throw GraphError(fmt::format("argument 'element_map' needs 1 to {} values", kMostExtracted));
  std::vector<std::string> names = schema.outputs;
  if (count > 1) names.clear();
  while (names.size() < count) names.push_back(fmt::format("output{}", names.size()));
  return names;
}

TensorSpec infer_per_frame(const BoundNode& node) {
  TensorSpec output = node.inputs[0];
  expect_input(node, 0, output.shape.rank() > 0, "an axis for the frames");
  output.layout.resize(output.shape.rank(), '*');
  output.layout[0] = 'F';
  return output;
}

}  // namespace

void add_clip_operators(Registry& registry) {
  registry.add_function(
      with_output(
          infer_rearranged,
          {.name = "sequence_rearrange",
           .doc = "Reorders, repeats or drops the frames of a clip.",
           .tolerance = "NumPy, exactly",
           .arguments = {arg::integers("new_order", "The input's frame for each of the output's.")
                             .within(0, limits::kTensorBytes)
                             .required()
                             .per_sample()},
           .supports_gpu = true,
           .treatment = Treatment::moves}),
      rearrange);
  registry.add_function(
      {.name = "element_extract",
       .doc = "Takes single frames out of a clip. With several, they are `output0` and so on.",
       .tolerance = "NumPy, exactly",
       .min_inputs = 1,
       .max_inputs = 1,
       .name_outputs = name_extracted,
       .arguments = {arg::integers("element_map", "The frame for each output.")
                         .within(0, limits::kTensorBytes)
                         .required()},
       .supports_gpu = true,
       .treatment = Treatment::moves,
       .infer =
           [](const BoundNode& node) {
             return std::vector(node.list<std::int64_t>("element_map").size(),
                                frame_of(sequence_of(node, "element_map")));
           }},
      extract);
  registry.add_function(
      with_output(infer_per_frame,
                  {.name = "per_frame",
                   .doc = "Says that the first axis counts frames. As an argument of an image "
                          "operator, the result gives each frame of a clip its own value.",
                   .light = true,
                   .treatment = Treatment::moves}),
      [](SampleContext& sample) {
        copy_elements(sample, sample.input(0), sample.allocate_output(0, sample.input(0).shape()));
      });
}

}  // namespace headrace
