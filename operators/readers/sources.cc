// Sources that read no files.

#include <fmt/format.h>

#include <algorithm>

#include "core/limits.h"
#include "operators/families.h"

namespace headrace {
namespace {

Dataset counted_dataset(const BoundNode& node) {
  if (!node.has("count")) return {};
  return {.size = node.integer("count"), .shuffle = node.flag("random_shuffle")};
}

class Range final : public Operator {
 public:
  explicit Range(const BoundNode& node) : dataset_(counted_dataset(node)) {}

  void run(SampleContext& sample) const override {
    sample.allocate_output(0, {}).mutable_values<std::int64_t>()[0] = sample.sample_id();
  }
  const Dataset* dataset() const override { return &dataset_; }

 private:
  Dataset dataset_;
};

class External final : public Operator {
 public:
  External(const BoundNode& node, const Resources& resources)
      : dataset_(counted_dataset(node)), spec_(node.outputs[0]) {
    const auto found = resources.external_sources.find(node.node.name);
    if (found == resources.external_sources.end() || !found->second) {
      throw GraphError(
          "nothing feeds it; the program that embeds the pipeline must supply a source under this "
          "name");
    }
    source_ = found->second;
  }

  void run(SampleContext& sample) const override {
    const bool streamed = !dataset_.size;
    std::optional<Tensor> tensor;
    if (!streamed || sample.epoch() > ended_epoch_)
      tensor = source_({sample.epoch(), sample.sample_id()});
    if (!tensor) {
      if (!streamed) throw Error("the source returned nothing for a sample below its count");
      ended_epoch_ = sample.epoch();
      sample.end_stream();
      return;
    }
    if (tensor->dtype() != spec_.dtype || !spec_.shape.admits(tensor->shape())) {
      throw SampleError(fmt::format("the source gave {} where {} was declared",
                                    to_string(TensorSpec{tensor->dtype(), tensor->shape()}),
                                    to_string(spec_)));
    }
    std::ranges::copy(tensor->bytes(),
                      sample.allocate_output(0, tensor->shape()).mutable_bytes().begin());
  }
  const Dataset* dataset() const override { return &dataset_; }

 private:
  Dataset dataset_;
  TensorSpec spec_;
  ExternalSource source_;
  mutable std::int64_t ended_epoch_ = -1;  // A stream has one thread, so this needs no lock.
};

std::vector<TensorSpec> infer_external(const BoundNode& node) {
  if (node.flag("random_shuffle") && !node.has("count"))
    throw GraphError("'random_shuffle' needs 'count'");
  return declared_spec(node);
}

ArgumentSpec count_argument(const char* doc, bool required) {
  return {.name = "count",
          .type = ArgumentType::integer,
          .doc = doc,
          .required = required,
          .minimum = 1,
          .maximum = limits::kSamples};
}

}  // namespace

ArgumentSpec shuffle_argument() {
  return {.name = "random_shuffle",
          .type = ArgumentType::flag,
          .doc = "Shuffles the whole dataset anew in every epoch.",
          .fallback = false};
}

std::vector<ArgumentSpec> declared_spec_arguments() {
  return {
      {.name = "dtype",
       .type = ArgumentType::text,
       .doc = "The element type.",
       .required = true,
       .choices = dtype_names()},
      {.name = "shape",
       .type = ArgumentType::integers,
       .doc = "The extents; -1 for one that varies.",
       .minimum = kVaries},
      {.name = "ndim",
       .type = ArgumentType::integer,
       .doc = "The number of axes, if all vary.",
       .minimum = 0,
       .maximum = limits::kRank},
      {.name = "layout", .type = ArgumentType::text, .doc = "One letter per axis.", .fallback = ""},
  };
}

std::vector<TensorSpec> declared_spec(const BoundNode& node) {
  node.exclude_each_other({"shape", "ndim"});
  const std::string& layout = node.text("layout");
  if (!node.has("shape") && !node.has("ndim") && layout.empty()) {
    throw GraphError("needs argument 'shape', 'ndim' or 'layout'");
  }
  const std::int64_t rank = node.has("ndim") ? node.integer("ndim") : std::ssize(layout);
  const Shape shape(node.has("shape") ? node.list<std::int64_t>("shape")
                                      : std::vector(rank, kVaries));
  return {{dtype_named(node.text("dtype")), shape, layout}};
}

void add_source_operators(Registry& registry) {
  std::vector<ArgumentSpec> external_arguments = declared_spec_arguments();
  external_arguments.push_back(count_argument("The number of samples in an epoch.", false));
  external_arguments.push_back(shuffle_argument());
  registry.add<Range>({
      .name = "readers.range",
      .doc = "A dataset of the int64 scalars from 0 to count - 1.",
      .arguments = {count_argument("The number of samples.", true), shuffle_argument()},
      .random = true,
      .needs_whole_steps = true,
      .light = true,
      .infer = [](const BoundNode&) { return std::vector<TensorSpec>{{.dtype = DType::int64}}; },
  });
  registry.add<External>({
      .name = "external_source",
      .doc = "Samples from a function of the embedding program. With a count, the function is "
             "called for any sample from any thread. Without, it is a stream: called in order, on "
             "a thread of its own, until it returns nothing.",
      .arguments = external_arguments,
      .reach = Reach::consumer,
      .no_merge = true,
      .infer = infer_external,
  });
}

}  // namespace headrace
