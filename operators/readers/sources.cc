// The simplest reader, and what all readers share.

#include "core/limits.h"
#include "operators/families.h"

namespace headrace {
namespace {

class RangeReader final : public Operator, public Source {
 public:
  explicit RangeReader(const BoundNode& node) : dataset_(counted_dataset(node)) {}

  void run(SampleContext& sample) const override {
    sample.allocate_output(0, {}).mutable_values<std::int64_t>()[0] = sample.sample_id();
  }
  const Source* as_source() const override { return this; }
  const Dataset& dataset() const override { return dataset_; }

 private:
  Dataset dataset_;
};

}  // namespace

arg::Builder count_argument(const char* doc) {
  return arg::integer("count", doc).within(1, limits::kSamples);
}

Dataset counted_dataset(const BoundNode& node) {
  if (!node.has("count")) return {};
  return {.size = node.integer("count"), .order = {.shuffle = node.flag("random_shuffle")}};
}

ArgumentSpec shuffle_argument() {
  return arg::flag("random_shuffle", "Shuffles the whole dataset anew in every epoch.");
}

void add_source_operators(Registry& registry) {
  registry.add<RangeReader>({
      .name = "readers.range",
      .doc = "A dataset of the int64 scalars from 0 to count - 1.",
      .arguments = {count_argument("The number of samples.").required(), shuffle_argument()},
      .role = Role::reader,
      .random = true,
      .needs_whole_steps = true,
      .light = true,
      .infer = [](const BoundNode&) { return std::vector<TensorSpec>{{.dtype = DType::int64}}; },
  });
}

}  // namespace headrace
