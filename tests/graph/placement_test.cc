#include <fmt/format.h>

#include "tests/support/support.h"

namespace headrace::test {
namespace {

Plan place(const std::string& ops, bool has_gpu = true) {
  const Registry registry = registry_with_probe([](SampleContext&) {});
  const Graph graph =
      parse("ops:\n  files: {op: readers.file, file_root: .}\n" + ops, {}, registry);
  return make_plan(deserialize(serialize(graph)), registry.schemas(), {.has_gpu = has_gpu});
}

// "first+second@stream" for each stage, with a star if its outputs are pinned.
std::string stages_of(const Plan& plan) {
  std::vector<std::string> stages;
  for (const Stage& stage : plan.stages) {
    std::string text;
    for (const int index : stage.vertices)
      text += (text.empty() ? "" : "+") + plan.vertices[index].vertex.name;
    if (stage.stream) text += fmt::format("@{}", name_of(*stage.stream));
    stages.push_back(text + (stage.pins_outputs && !stage.stream ? "*" : ""));
  }
  return fmt::format("{}", fmt::join(stages, " "));
}

TEST(Placement, ADecoderOnTheGpuReadsItsInputOnTheCpu) {
  EXPECT_EQ(stages_of(place(R"(
  d: {op: decoders.image, inputs: [files.data], device: mixed}
  r: {op: resize, inputs: [d], size: 4}
outputs: {a: r, b: files.label.gpu(), c: r.cpu()})")),
            "files* d+r@decode files.label.gpu()@upload r.cpu()@download");
}

TEST(Placement, UploadsAreInsertedOnceAndLeaveTheFingerprintAlone) {
  const auto ops = [](const char* device) {
    return fmt::format(R"(
  d: {{op: decoders.image, inputs: [files.data]}}
  f: {{op: flip, inputs: [d], device: {0}}}
  r: {{op: resize, inputs: [d.{0}()], size: 4}}
outputs: {{a: f, b: r}})",
                       device);
  };
  EXPECT_EQ(stages_of(place(ops("gpu"))), "files d* d.gpu()@upload f@compute r@compute");
  EXPECT_EQ(stages_of(place(ops("cpu"))), "files d f r");
  EXPECT_EQ(place(ops("gpu")).fingerprint, place(ops("cpu")).fingerprint);
}

TEST(Placement, AutoFollowsTheMachineButADownloadIsOtherwiseExplicit) {
  const auto ops = [](const char* device) {
    return fmt::format(
        "  d: {{op: decoders.image, inputs: [files.data], device: {}}}\n  p: {{op: probe, inputs: "
        "[d]}}\noutputs: {{a: p}}",
        device);
  };
  EXPECT_EQ(stages_of(place(ops("auto"))), "files* d@decode d.cpu()@download p");
  EXPECT_EQ(stages_of(place(ops("auto"), false)), "files d p");
  EXPECT_THAT(error_of([&] { place(ops("gpu")); }),
              AllOf(HasSubstr("p.yaml:4: p (probe): has no GPU form"), HasSubstr(".cpu()")));
}

TEST(Placement, ARelationGroupGetsOneStream) {
  EXPECT_EQ(stages_of(place(R"(
  d: {op: decoders.image, inputs: [files.data], device: gpu}
  mask: {op: constant, idata: 1, shape: [9, 9]}
  pair: {op: random_resized_crop, inputs: [[d, mask]], size: 4}
outputs: {a: pair.0, b: pair.1})")),
            "files* d+pair@compute mask* mask.gpu()@upload pair.1@compute");
}

}  // namespace
}  // namespace headrace::test
