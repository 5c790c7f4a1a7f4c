// Operators that copy or convert any data.

#include <algorithm>
#include <thread>

#include "core/system/secrets.h"
#include "graph/build/conditional.h"
#include "graph/build/constant.h"
#include "graph/build/meaning.h"
#include "graph/passes/devices.h"
#include "operators/families.h"
#include "operators/schema_parts.h"

namespace headrace {
namespace {

// Fills the output with `input`, in the output's dtype and on its device.
void convert(const Tensor& input, SampleContext& sample) {
  Tensor& output = sample.allocate_output(0, input.shape());
  if (GpuRecorder* recorder = sample.recorder())
    return recorder->convert(sample.index(), input, output);
  visit_dtype(input.dtype(), [&]<typename From>(From) {
    visit_dtype(output.dtype(), [&]<typename To>(To) {
      const std::span<const From> from = input.values<From>();
      To* to = output.mutable_values<To>().data();
      if constexpr (std::is_same_v<From, To>) {
        std::copy(from.begin(), from.end(), to);
      } else {
        std::transform(from.begin(), from.end(), to,
                       [](From value) { return saturate_cast<To>(value); });
      }
    });
  });
}

// A copy, a cast, a transfer and a declaration differ only in the spec of their output.
class Convert final : public Operator {
 public:
  void run(SampleContext& sample) const override { convert(sample.input(0), sample); }
};

class GetProperty final : public Operator {
 public:
  void run(SampleContext& sample) const override {
    sample.set_output(0, without_secrets(sample.origin()));
  }
};

class Delay final : public Operator {
 public:
  Delay(const BoundNode& node, const Resources& resources)
      : milliseconds_(node, "ms"), cancelled_(resources.cancelled) {}

  void run(SampleContext& sample) const override {
    using Clock = std::chrono::steady_clock;
    const std::chrono::duration<double, std::milli> pause(sample.number(milliseconds_));
    const auto end = Clock::now() + std::chrono::duration_cast<Clock::duration>(pause);
    while (Clock::now() < end) {
      if (cancelled_ != nullptr && *cancelled_) throw Error("cancelled");
      std::this_thread::sleep_until(std::min(end, Clock::now() + std::chrono::milliseconds(50)));
    }
    convert(sample.input(0), sample);
  }

 private:
  SampleArgument milliseconds_;
  const std::atomic<bool>* cancelled_;
};

class Constant final : public Operator {
 public:
  explicit Constant(const BoundNode& node) : tensor_(constant_tensor(node)) {}

  void run(SampleContext& sample) const override { convert(tensor_, sample); }

 private:
  Tensor tensor_;
};

// Returns 0 if the predicate is true, and otherwise 1. That is the index of the output that a split
// uses, and of the input that a merge takes.
int side_of(const Tensor& predicate) { return predicate.number(0) != 0 ? 0 : 1; }

class SplitSamples final : public Operator {
 public:
  void run(SampleContext& sample) const override { sample.route_to(side_of(sample.input(1))); }
};

class MergeSamples final : public Operator {
 public:
  void run(SampleContext& sample) const override {
    const int side = side_of(sample.input(2));
    if (!sample.has_input(side))
      throw Error(
          "the branch that it chooses lacks this sample; a merge needs the predicate of its split");
    convert(sample.input(side), sample);
  }
};

std::vector<TensorSpec> infer_declared(const BoundNode& node) {
  if (!node.has("meaning") && !node.has("layout"))
    throw GraphError("needs argument 'meaning' or 'layout'");
  TensorSpec spec = node.inputs[0];
  if (node.has("meaning")) spec.meaning = meaning_named(node.text("meaning"));
  if (node.has("layout")) spec.layout = node.text("layout");
  check_meaning(spec);
  return {spec};
}

}  // namespace

void add_basic_operators(Registry& registry) {
  registry.add<SplitSamples>(split_schema());
  registry.add<MergeSamples>(merge_schema());
  registry.add<Constant>(constant_schema());
  registry.add<Convert>(transfer_schema());
  registry.add<Convert>({
      .name = "copy",
      .doc = "Copies its input.",
      .min_inputs = 1,
      .max_inputs = 1,
      .supports_gpu = true,
      .light = true,
      .treatment = Treatment::keeps,
      .infer = [](const BoundNode& node) { return node.inputs; },
  });
  registry.add<Convert>({
      .name = "declare",
      .doc = "Says what its input is, where no operator has, or corrects that. It copies the data.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {arg::text("meaning", "What the numbers stand for.").one_of(meaning_names()),
                    arg::text("layout", "One letter per axis, such as CHW.")},
      .supports_gpu = true,
      .light = true,
      .treatment = Treatment::keeps,
      .infer = infer_declared,
  });
  registry.add<Convert>(with_output(
      [](const BoundNode& node) {
        TensorSpec output = node.inputs[0];
        output.dtype = node.inputs[1].dtype;
        return output;
      },
      {.name = "cast_like",
       .doc = "Does a `cast` to the element type of its second input.",
       .min_inputs = 2,
       .supports_gpu = true,
       .light = true,
       .treatment = Treatment::moves}));

  registry.add_function(
      with_output(
          [](const BoundNode& node) {
            return TensorSpec{DType::int64, {node.inputs[0].shape.rank()}};
          },
          {.name = "shapes",
           .doc = "Gives the shape of its input, as int64.",
           .downloads_inputs = true,
           .light = true,
           .treatment = Treatment::states}),
      [](SampleContext& sample) {
        const Shape& shape = sample.input(0).shape();
        sample.set_output<std::int64_t>(0, {shape.rank()}, {shape.begin(), shape.end()});
      });

  registry.add<GetProperty>({
      .name = "get_property",
      .doc = "Names the record that its input was made from, as text: a file's path, or a shard "
             "and a key. The text is empty if no reader had a part in the input.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {arg::text("key", "The property.", "source_info").one_of({"source_info"})},
      .light = true,
      .treatment = Treatment::states,
      .infer =
          [](const BoundNode&) {
            return std::vector<TensorSpec>{
                {.dtype = DType::uint8, .shape = {kVaries}, .meaning = Meaning::text}};
          },
  });
  registry.add<Delay>({
      .name = "delay",
      .doc = "Keeps a thread waiting, then copies its input. It stands in for slow work when "
             "trying out a cluster.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments =
          {arg::real("ms", "Milliseconds per sample.").required().per_sample().within(0, 10'000)},
      .treatment = Treatment::keeps,
      .infer = [](const BoundNode& node) { return node.inputs; },
  });
  registry.add<Convert>({
      .name = "cast",
      .doc = "Converts to another element type. Integers are rounded to nearest, ties away from "
             "zero, and saturate; NaN becomes 0.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments =
          {arg::text("dtype", "The output's element type.").required().one_of(dtype_names())},
      .role = Role::cast,
      .supports_gpu = true,
      .light = true,
      .treatment = Treatment::moves,
      .infer =
          [](const BoundNode& node) {
            std::vector<TensorSpec> outputs = node.inputs;
            outputs[0].dtype = dtype_named(node.text("dtype"));
            return outputs;
          },
  });
}

}  // namespace headrace
