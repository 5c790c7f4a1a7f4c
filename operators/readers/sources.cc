// The simplest reader, and what all readers share.

#include "core/limits.h"
#include "operators/families.h"

namespace headrace {
namespace {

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

}  // namespace

ArgumentSpec count_argument(const char* doc, bool required) {
  return {.name = "count",
          .type = ArgumentType::integer,
          .doc = doc,
          .required = required,
          .minimum = 1,
          .maximum = limits::kSamples};
}

Dataset counted_dataset(const BoundNode& node) {
  if (!node.has("count")) return {};
  return {.size = node.integer("count"), .shuffle = node.flag("random_shuffle")};
}

ArgumentSpec shuffle_argument() {
  return {.name = "random_shuffle",
          .type = ArgumentType::flag,
          .doc = "Shuffles the whole dataset anew in every epoch.",
          .fallback = false};
}

void add_source_operators(Registry& registry) {
  registry.add<Range>({
      .name = "readers.range",
      .doc = "A dataset of the int64 scalars from 0 to count - 1.",
      .arguments = {count_argument("The number of samples.", true), shuffle_argument()},
      .random = true,
      .needs_whole_steps = true,
      .light = true,
      .infer = [](const BoundNode&) { return std::vector<TensorSpec>{{.dtype = DType::int64}}; },
  });
}

}  // namespace headrace
