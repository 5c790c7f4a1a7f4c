// Operators that call the embedding program.

#include <fmt/format.h>

#include <algorithm>

#include "operators/families.h"
#include "operators/general/declared_spec.h"

namespace headrace {
namespace {

constexpr int kMostTensors = 64;

SampleFunction function_for(const BoundNode& node, const Resources& resources) {
  const std::string& name = node.vertex.random_name;
  if (const auto found = resources.functions.find(name);
      found != resources.functions.end() && found->second)
    return found->second;
  const auto found = resources.external_sources.find(name);
  if (found == resources.external_sources.end() || !found->second) {
    throw GraphError(
        "nothing feeds it; the program that embeds the pipeline must supply a function under this "
        "name");
  }
  return [source = found->second](SampleKey key, const auto&, RandomStream) {
    const std::optional<Tensor> tensor = source(key);
    return tensor ? std::optional(std::vector{*tensor}) : std::nullopt;
  };
}

class Function : public Operator {
 public:
  Function(const BoundNode& node, const Resources& resources)
      : specs_(node.outputs), function_(function_for(node, resources)) {}

  void run(SampleContext& sample) const override {
    if (!call(sample)) throw Error("the function returned nothing");
  }

 protected:
  // False if the function returned nothing.
  bool call(SampleContext& sample) const {
    std::vector<Tensor> inputs(sample.input_count());
    for (int index = 0; index < sample.input_count(); ++index) inputs[index] = sample.input(index);
    const auto results = function_({sample.epoch(), sample.sample_id()}, inputs, sample.random());
    if (!results) return false;
    if (results->size() != specs_.size())
      throw SampleError(
          fmt::format("gave {} values where num_outputs is {}", results->size(), specs_.size()));
    for (int index = 0; index < std::ssize(specs_); ++index)
      store((*results)[index], index, sample);
    return true;
  }

 private:
  void store(const Tensor& tensor, int output, SampleContext& sample) const {
    const TensorSpec& spec = specs_[output];
    if (tensor.dtype() != spec.dtype || !spec.shape.admits(tensor.shape())) {
      throw SampleError(
          fmt::format("gave {} where {} was declared; see its arguments dtype and ndim",
                      to_string(TensorSpec{tensor.dtype(), tensor.shape()}), to_string(spec)));
    }
    std::ranges::copy(tensor.bytes(),
                      sample.allocate_output(output, tensor.shape()).mutable_bytes().begin());
  }

  std::vector<TensorSpec> specs_;
  SampleFunction function_;
};

class External final : public Function, public Source {
 public:
  External(const BoundNode& node, const Resources& resources)
      : Function(node, resources), dataset_(counted_dataset(node)) {}

  void run(SampleContext& sample) const override {
    if (call(sample)) return;
    if (dataset_.size) throw Error("the source returned nothing for a sample below its count");
    sample.end_stream();
  }
  const Source* as_source() const override { return this; }
  const Dataset& dataset() const override { return dataset_; }

 private:
  Dataset dataset_;
};

std::vector<TensorSpec> infer_function(const BoundNode& node) {
  return declared_specs(node, node.integer("num_outputs"));
}

std::vector<TensorSpec> infer_external(const BoundNode& node) {
  if (node.flag("random_shuffle") && !node.has("count"))
    throw GraphError("'random_shuffle' needs 'count'");
  return infer_function(node);
}

std::vector<ArgumentSpec> function_arguments(double least_outputs) {
  std::vector<ArgumentSpec> arguments = declared_spec_arguments();
  arguments.push_back(arg::integer("num_outputs",
                                   "If there are several, they are `output0`, `output1` and so on.",
                                   1)
                          .within(least_outputs, kMostTensors));
  return arguments;
}

}  // namespace

void add_callback_operators(Registry& registry) {
  std::vector<ArgumentSpec> external_arguments = function_arguments(1);
  external_arguments.push_back(count_argument("The number of samples in an epoch."));
  external_arguments.push_back(shuffle_argument());
  registry.add<External>({
      .name = "external_source",
      .doc = "Samples from a function of the embedding program. With a count, the function is "
             "called for any sample from any thread. Without, it is a stream: called for every "
             "sample in order, on every rank and on "
             "a thread of its own, until it returns nothing.",
      .outputs_argument = "num_outputs",
      .arguments = external_arguments,
      .role = Role::external_source,
      .reach = Reach::consumer,
      .needs_whole_steps = true,
      .no_merge = true,
      .infer = infer_external,
  });
  registry.add<Function>({
      .name = "python_function",
      .doc = "Calls a function of the embedding program on each sample, from any thread. Unless "
             "declared, an output has the dtype, rank and layout of the input in its place. A mask "
             "stays one, and so does data with a row per object.",
      .max_inputs = kMostTensors,
      .outputs_argument = "num_outputs",
      .arguments = function_arguments(0),
      .reach = Reach::consumer,
      .random = true,
      .no_prune = true,
      .no_merge = true,
      .treatment = Treatment::states,
      .infer = infer_function,
  });
}

}  // namespace headrace
