#include "graph/build/constant.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

std::vector<TensorSpec> like_first_input(const BoundNode& node) {
  return std::vector(node.schema->outputs.size(), node.inputs[0]);
}

SchemaSet test_schemas() {
  SchemaSet schemas = Registry::builtin().schemas();
  schemas.add({.name = "mix",
               .min_inputs = 1,
               .max_inputs = 3,
               .outputs = {"sum", "rest"},
               .supports_gpu = true,
               .cpu_inputs = {2},
               .infer = like_first_input});
  schemas.add({.name = "upload",
               .min_inputs = 1,
               .max_inputs = 1,
               .supports_gpu = true,
               .cpu_inputs = {0},
               .infer = like_first_input});
  schemas.add({.name = "sink",
               .min_inputs = 1,
               .max_inputs = 1,
               .outputs = {},
               .no_prune = true,
               .infer = like_first_input});
  schemas.add({.name = "old",
               .min_inputs = 1,
               .max_inputs = 1,
               .deprecation = "use copy",
               .infer = like_first_input});
  return schemas;
}

class Builder : public ::testing::Test {
 protected:
  Plan plan(bool optimize = true) const {
    Graph built = graph.build(4);
    std::erase_if(built.outputs,
                  [](const GraphOutput& output) { return output.name.starts_with("refused"); });
    return make_plan(built, schemas, {optimize});
  }

  std::vector<std::string> planned_names() const {
    std::vector<std::string> names;
    for (const BoundNode& bound : plan().vertices) names.push_back(bound.vertex.name);
    return names;
  }

  std::string call_error(const Op& op, const std::vector<Operand>& inputs,
                         const std::vector<Keyword>& keywords = {}) {
    return error_of([&] { graph.add(op, inputs, keywords); });
  }

  std::string plan_error(const Operand& output) {
    graph.output("refused" + std::to_string(refused_count++), output);
    Graph built = graph.build(4);
    built.outputs = {built.outputs.back()};
    return error_of([&] { make_plan(built, schemas); });
  }

  SchemaSet schemas = test_schemas();
  GraphBuilder graph{schemas};
  int refused_count = 0;
  Call image = graph.add("constant", {}, {{"idata", 1}, {"shape", {8, 8, 3}}, {"dtype", "uint8"}},
                         {.name = "image"});
};

TEST_F(Builder, ErrorsNameTheOperatorAndTheLineOfTheCall) {
  const std::string place = "builder_test.cc:" + std::to_string(__LINE__ + 1);
  const Call unsized = graph.add("random_resized_crop", {image});
  EXPECT_THAT(
      plan_error(unsized),
      HasSubstr(place + ": random_resized_crop_0 (random_resized_crop): needs argument 'size'"));
}

TEST_F(Builder, CountsInputs) {
  EXPECT_THAT(call_error("flip", {}), HasSubstr("takes 1 input, but was given 0"));
  EXPECT_THAT(call_error("mix", {image, image, image, image}),
              HasSubstr("takes 1 to 3 inputs, but was given 4"));
}

TEST_F(Builder, RefusesUnknownAndMistypedArguments) {
  EXPECT_THAT(call_error("resise", {image}), HasSubstr("did you mean 'resize'?"));
  EXPECT_THAT(call_error("resize", {image}, {{"resize_shortr", 3}}),
              HasSubstr("did you mean 'resize_shorter'?"));
  EXPECT_THAT(call_error("resize", {image}, {{"resize_x", 2.5}}),
              HasSubstr("must be an integer, not 2.5"));
  EXPECT_THAT(call_error("resize", {image}, {{"resize_x", "4"}}),
              HasSubstr("must be an integer, not \"4\""));
  EXPECT_THAT(call_error("resize", {image}, {{"resize_x", 0}}), HasSubstr("must be at least 1"));
  EXPECT_THAT(call_error("resize", {image}, {{"size", {1, 2, 3, 4}}}),
              HasSubstr("must be 2 integers"));
  EXPECT_THAT(call_error("resize", {image}, {{"interp_type", "cubik"}}),
              HasSubstr("did you mean 'cubic'?"));
  EXPECT_THAT(call_error("resize", {image}, {{"antialias", image}}),
              HasSubstr("cannot come from an operator"));
  EXPECT_THAT(call_error("flip", {image}, {{"vertical", 2}}), HasSubstr("true or false"));
}

TEST_F(Builder, ARefusedCallLeavesNoTrace) {
  call_error("flip", {1, 2});
  graph.output("out", image);
  EXPECT_THAT(graph.build(1).vertices, SizeIs(1));
}

TEST_F(Builder, CoercesWithoutLoss) {
  graph.output("square", graph.add("resize", {image}, {{"size", 4.0}, {"resize_x", Value()}}));
  graph.output("drawn", graph.add("random.uniform", {}, {{"seed", INT64_MAX}}));
  EXPECT_EQ(plan().vertices[1].outputs[0].shape, Shape({4, 4, 3}));
  EXPECT_EQ(plan().vertices[2].integer("seed"), INT64_MAX);
}

TEST_F(Builder, WarnsOfRenamedRemovedAndDeprecatedThings) {
  graph.output("out", graph.add("crop_mirror_normalize", {graph.add("old", {image})},
                                {{"output_dtype", "Float16"}, {"image_type", "rgb"}, {"seed", 1}}));
  EXPECT_THAT(graph.warnings(),
              ElementsAre(HasSubstr("deprecated; use copy"), HasSubstr("is now called 'dtype'"),
                          HasSubstr("'image_type' is deprecated"), HasSubstr("not random")));
  EXPECT_EQ(plan().vertices.back().outputs[0].dtype, DType::float16);
}

TEST_F(Builder, RefusesAnArgumentGivenTwice) {
  const Op half("crop_mirror_normalize", {{"dtype", "float16"}});
  EXPECT_THAT(call_error(half, {image}, {{"dtype", "float16"}}),
              HasSubstr("'dtype' is given twice"));
  EXPECT_THAT(call_error(half, {image}, {{"output_dtype", "float32"}}),
              HasSubstr("as 'dtype' and as 'output_dtype'"));
}

TEST_F(Builder, TypesLiteralsAsDaliDoes) {
  EXPECT_EQ(literal_tensor(1).dtype(), DType::int32);
  EXPECT_EQ(literal_tensor(1).shape(), Shape());
  EXPECT_EQ(literal_tensor(INT64_MAX).values<std::int64_t>()[0], INT64_MAX);
  EXPECT_EQ(literal_tensor(true).dtype(), DType::boolean);
  EXPECT_EQ(literal_tensor(Value::List({1, 2.5})).dtype(), DType::float32);
  EXPECT_EQ(literal_tensor(Value::List()).dtype(), DType::float32);
  EXPECT_THAT(call_error("copy", {"text"}), HasSubstr("a constant is a number"));
}

TEST_F(Builder, SetsShareConstantsOnTheDeviceThatEachInputNeeds) {
  const Call first = graph.add("upload", {image}, {}, {.device = Device::gpu});
  const Call second = graph.add("upload", {1}, {}, {.device = Device::gpu});
  const Call mixed = graph.add("mix", {Edge::sets({first, second}), 2, 3}, {}, {.name = "m"});
  graph.output("a", mixed["sum"].set(0));
  graph.output("b", mixed["rest"].set(1));
  const Plan result = plan();
  ASSERT_THAT(result.relation_groups, ElementsAre(SizeIs(2)));
  const BoundNode& lead = result.vertices[result.relation_groups[0][0]];
  const BoundNode& other = result.vertices[result.relation_groups[0][1]];
  EXPECT_EQ(lead.vertex.name, "m");
  EXPECT_EQ(other.vertex.name, "m.1");
  EXPECT_NE(lead.vertex.inputs[0], other.vertex.inputs[0]);
  EXPECT_EQ(lead.vertex.inputs[1], other.vertex.inputs[1]);
  EXPECT_EQ(lead.vertex.device, Device::gpu);
  EXPECT_EQ(lead.inputs[1].device, Device::gpu);
  EXPECT_EQ(lead.inputs[2].device, Device::cpu);
  EXPECT_EQ(result.outputs[1].port, (Port{result.relation_groups[0][1], 1}));
}

TEST_F(Builder, RefusesUnevenSetsAndForeignEdges) {
  const Edge two = Edge::sets({image, image});
  EXPECT_THAT(call_error("mix", {two, Edge::sets({image})}),
              HasSubstr("differ in length: 2 and 1"));
  EXPECT_THAT(call_error("flip", {two}, {{"vertical", PerSet{{true}}}}),
              HasSubstr("1 values for 2 input sets"));
  EXPECT_THAT(error_of([&] { graph.output("out", two); }), HasSubstr("has 2 input sets"));
  EXPECT_THAT(error_of([&] { GraphBuilder(schemas).add("copy", {image}); }),
              HasSubstr("another pipeline"));
}

TEST_F(Builder, NeverMovesDataBetweenDevicesUnasked) {
  const Call uploaded = graph.add("upload", {1}, {}, {.device = Device::gpu});
  EXPECT_THAT(plan_error(graph.add("copy", {uploaded}, {}, {.device = Device::cpu})),
              HasSubstr("input 0 must be on the cpu"));
  EXPECT_THAT(plan_error(graph.add("flip", {image}, {{"vertical", uploaded}})),
              HasSubstr("'vertical' must be on the cpu"));
  EXPECT_THAT(plan_error(graph.add("random.normal", {}, {}, {.device = Device::gpu})),
              HasSubstr("has no GPU form"));
}

TEST_F(Builder, InfersAndChecksSpecsBeforeAnyDataIsRead) {
  const Call files = graph.add("readers.file", {}, {{"file_root", "/no/such/folder"}});
  EXPECT_THAT(plan_error(graph.add("flip", {files["data"]})),
              HasSubstr("decode it with decoders.image first"));
  EXPECT_THAT(plan_error(graph.add("decoders.image", {files["label"]})),
              HasSubstr("its input is int32[1]"));
  EXPECT_THAT(plan_error(graph.add("crop", {image}, {{"crop", 9}})), HasSubstr("does not fit"));
  EXPECT_THAT(plan_error(graph.add("crop_mirror_normalize", {image}, {{"mean", {1, 2}}})),
              HasSubstr("2 values for 3 channels"));
  EXPECT_THAT(plan_error(graph.add("flip", {image}, {{"vertical", graph.add("random.uniform")}})),
              HasSubstr("its source gives float32[]"));
  graph.output("out", graph.add("crop_mirror_normalize",
                                {graph.add("decoders.image", {files["data"]})}, {{"crop_h", 5}}));
  EXPECT_EQ(to_string(plan().vertices.back().outputs[0]), "float32[3, 5, ?] CHW");
}

TEST_F(Builder, PrunesAllButWhatIsNeededOrKept) {
  graph.add("resize", {image}, {}, {.name = "image"});  // Incomplete and misnamed, but never run.
  graph.add("flip", {image}, {}, {.preserve = true});
  graph.add("sink", {graph.add("copy", {image})});
  graph.output("out", image);
  EXPECT_THAT(planned_names(), ElementsAre("image", "flip_0", "copy_0", "sink_0"));
}

TEST_F(Builder, RefusesANameUsedTwice) {
  EXPECT_THAT(plan_error(graph.add("copy", {image}, {}, {.name = "image"})),
              HasSubstr("already used at"));
}

TEST_F(Builder, MergesOnlyWhatMustBeEqual) {
  int count = 0;
  const auto twice = [&](const auto& make) {
    for (int copy = 0; copy < 2; ++copy) graph.output(std::to_string(count++), make());
  };
  twice([&] { return graph.add("copy", {graph.add("flip", {image})}); });
  twice([&] { return graph.add("random.uniform"); });
  twice([&] { return graph.add("random.normal", {}, {{"seed", 5}}); });
  graph.output("named", graph.add("flip", {image}, {}, {.name = "named"}));
  graph.output("kept", graph.add("flip", {image}, {}, {.preserve = true}));
  EXPECT_THAT(planned_names(),
              ElementsAre("image", "flip_0", "copy_0", "random.uniform_0", "random.uniform_1",
                          "random.normal_0", "named", "flip_3", "(copy for 1)", "(copy for 5)"));
  EXPECT_THAT(plan(false).vertices, SizeIs(11));
  EXPECT_EQ(plan(false).fingerprint, plan().fingerprint);
}

TEST_F(Builder, RefusesACycleInAHandMadeGraph) {
  graph.output("out", graph.add("copy", {image}));
  Graph cyclic = graph.build(1);
  cyclic.vertices[1].inputs[0].vertex = 1;
  EXPECT_THAT(error_of([&] { make_plan(cyclic, schemas); }), HasSubstr("cycle"));
}

}  // namespace
}  // namespace headrace::test
