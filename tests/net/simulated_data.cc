#include "tests/net/simulated_data.h"

#include <fmt/format.h>

#include "graph/builder.h"
#include "operators/families.h"

namespace headrace::test {
namespace {

constexpr std::int64_t kClasses = 5;

class SimulatedReader final : public Operator, public Source {
 public:
  SimulatedReader(const BoundNode& node, Disk* const& mounted)
      : dataset_(counted_dataset(node)), mounted_(&mounted) {}

  void run(SampleContext& sample) const override {
    Disk& disk = **mounted_;
    const std::int64_t id = sample.sample_id();
    sample.set_origin(sample_name(id));
    if (disk.is_failing) throw MachineError("Input/output error");
    if (disk.missing.contains(id)) throw UnreadableSample("No such file or directory");
    if (disk.torn.contains(id)) throw SampleError("the data ends early");
    disk.has_met_poison = disk.has_met_poison || id == disk.poison;
    RandomStream contents({disk.is_stale ? 1U : 0U, 0}, 0, id);
    const auto fill = [&](Tensor& tensor) {
      for (std::uint8_t& value : tensor.mutable_values<std::uint8_t>())
        value = static_cast<std::uint8_t>(contents.below(256));
    };
    fill(sample.allocate_output(0, {3, 3, 1}));
    fill(sample.allocate_output(1, {8 + id * 7 % 11}));
    sample.allocate_output(2, {}).mutable_values<std::int64_t>()[0] = id % kClasses;
  }

  const Source* as_source() const override { return this; }
  const Dataset& dataset() const override { return dataset_; }
  std::string sample_name(std::int64_t id) const override { return fmt::format("{}.bin", id); }

 private:
  Dataset dataset_;
  Disk* const* mounted_;
};

}  // namespace

Registry registry_with_disk(Disk* const& mounted) {
  Registry registry = Registry::builtin();
  registry.add(
      {.name = "readers.simulated",
       .doc = "Reads a disk that is only in memory.",
       .outputs = {"image", "tokens", "label"},
       .arguments = {count_argument("The number of samples.").required(), shuffle_argument()},
       .role = Role::reader,
       .reach = Reach::nodes,
       .random = true,
       .needs_whole_steps = true,
       .infer =
           [](const BoundNode&) {
             return std::vector<TensorSpec>{
                 {DType::uint8, {3, 3, 1}, "HWC"}, {DType::uint8, {kVaries}}, {DType::int64}};
           }},
      [&mounted](const BoundNode& node, const Resources&) {
        return std::make_unique<SimulatedReader>(node, mounted);
      });
  return registry;
}

Graph random_mixing_graph(const SchemaSet& schemas, RandomStream& random, std::int64_t count,
                          bool has_bad_samples) {
  GraphBuilder graph(schemas);
  const auto somewhere = [&] { return CallOptions{.place = random.below(6) == 0 ? "local" : ""}; };
  const Call read =
      graph.add("readers.simulated", {},
                {{"count", count}, {"random_shuffle", random.below(4) > 0}}, somewhere());
  Edge image = read["image"];
  Edge tokens = read["tokens"];
  Edge label = graph.add("one_hot", {read["label"]}, {{"num_classes", kClasses}}).only();
  const auto mix = [&] {
    const Call mixed =
        graph.add(random.below(2) == 0 ? "mixup" : "cutmix", {image, label}, {}, somewhere());
    image = mixed["image"];
    label = mixed["label"];
  };
  const auto pad = [&] { tokens = graph.add("pad_to_batch", {tokens}, {}, somewhere()).only(); };
  for (std::int64_t more = random.below(3); more > 0; --more) {
    const std::int64_t kind = random.below(has_bad_samples ? 5 : 4);
    if (kind == 0) {
      image =
          graph.add("flip", {image}, {{"horizontal", graph.add("random.coin_flip")}}, somewhere())
              .only();
    } else if (kind == 1) {
      tokens = graph.cond(
          graph.add("random.coin_flip"), [&] { return graph.compute("uint8($0 ^ 5)", {tokens}); },
          [&] { return tokens; });
    } else if (kind == 2) {
      mix();
    } else if (kind == 3) {
      pad();
    } else {  // One sample in twelve divides by zero, and the image's branch does not know.
      tokens = graph.compute("uint8($0 // min(int64($1), 1))",
                             {tokens, graph.add("random.uniform", {}, {{"range", {0, 12}}})},
                             somewhere());
    }
  }
  const std::int64_t ending = random.below(4);
  if (ending % 2 == 1) mix();
  if (ending / 2 == 1) pad();
  graph.output("image", image);
  graph.output("tokens", tokens);
  graph.output("label", label);
  return graph.build(1 + random.below(4), random.below(1000));
}

}  // namespace headrace::test
