#include <set>

#include "tests/gpu/gpu_support.h"
#include "tests/support/test_cluster.h"

namespace headrace::test {
namespace {

void define_twins(GraphBuilder& graph, Device device) {
  const Edge ids = graph.add("readers.range", {}, {{"count", 4}});
  const Edge x = graph.add("copy", {ids}, {}, {.device = device});
  graph.output("once", x);
  graph.output("twice", x);
  graph.output("equal", x + 0);
  graph.output("merged", x + 0);
  graph.output("routed", graph.add("conditional.split", {x, true})["true"]);
  graph.output("home", x.cpu());
  graph.output("source", ids);
}

void expect_own_memory(Pipeline pipeline) {
  const std::vector<StepResult> steps = drain(pipeline);
  std::set<const std::byte*> starts;
  for (const StepResult& step : steps) {
    for (const auto& [name, batch] : step.outputs) {
      for (const Sample& sample : batch.samples)
        EXPECT_TRUE(starts.insert(sample.tensor.buffer().get()).second) << name;
    }
    for (const auto& [name, batch] : pipeline.to_host(step).outputs)
      EXPECT_EQ(batch[1].number(0), step.sample_ids[1]) << name;
  }
  EXPECT_THAT(starts, SizeIs(7 * 4));
}

TEST(OwnOutputs, NoTwoShareMemoryInAnyMode) {
  const TestCluster cluster(1);
  for (const Device device : {Device::cpu, Device::gpu}) {
    SCOPED_TRACE(name_of(device));
    const RunOptions options = on(std::make_shared<SimulatedGpu>(SimulatedGpu::Options()), {});
    const auto define = [=](GraphBuilder& graph) { define_twins(graph, device); };
    GraphBuilder builder(Registry::builtin().schemas());
    define(builder);
    expect_own_memory(Pipeline(builder.build(2), options));
    expect_own_memory(Pipeline(builder.build(2), cluster.with_nodes(options)));
    expect_own_memory(Pipeline::debug(define, 2, 0, options));
  }
}

TEST(OwnOutputs, NoneIsReadByWorkThatMayStillBeQueued) {
  const Plan plan = make_plan(parse(R"(ops:
  x: {op: readers.range, count: 4}
  y: {op: copy, inputs: [x.gpu()]}
  z: {op: expression, formula: y + 1}
outputs: {x: x, y: y, z: z})"),
                              Registry::builtin().schemas(), {.has_gpu = true});
  std::vector<std::string> names;
  names.reserve(plan.outputs.size());
  for (const auto& [name, port] : plan.outputs)
    names.push_back(plan.vertices[port.vertex].vertex.name);
  EXPECT_THAT(names, ElementsAre("(copy for x)", "(copy for y)", "z"));
}

}  // namespace
}  // namespace headrace::test
