#include "tests/support/support.h"

#include <cstdlib>

#include "core/file.h"

namespace headrace::test {
namespace {

class Probe final : public Operator {
 public:
  explicit Probe(std::function<void(SampleContext&)> hook) : hook_(std::move(hook)) {}

  void run(SampleContext& sample) const override {
    hook_(sample);
    const Tensor& input = sample.input(0);
    std::ranges::copy(input.bytes(),
                      sample.allocate_output(0, input.shape()).mutable_bytes().begin());
  }

 private:
  std::function<void(SampleContext&)> hook_;
};

}  // namespace

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "headrace test XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw Error("cannot create " + name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::string& name,
                                             const std::string& contents) const {
  std::filesystem::path path = path_ / name;
  std::filesystem::create_directories(path.parent_path());
  write_file(path, contents);
  return path;
}

std::filesystem::path source_path(const std::string& name) {
  return std::filesystem::path(HEADRACE_SOURCE_DIR) / name;
}

Registry registry_with_probe(std::function<void(SampleContext&)> hook) {
  Registry registry = Registry::builtin();
  registry.add({.name = "probe",
                .min_inputs = 1,
                .max_inputs = 1,
                .infer = [](const BoundNode& node) { return node.inputs; }},
               [hook = std::move(hook)](const BoundNode&, const Resources&) {
                 return std::make_unique<Probe>(hook);
               });
  return registry;
}

Graph parse(const std::string& yaml, const Settings& settings, const Registry& registry) {
  return parse_pipeline(yaml, "p.yaml", registry.schemas(), settings);
}

Plan plan_of(const std::string& yaml) {
  return make_plan(parse(yaml), Registry::builtin().schemas());
}

Numbers numbers_of(const Tensor& tensor) {
  Numbers numbers;
  for (std::int64_t index = 0; index < tensor.shape().elements(); ++index)
    numbers.push_back(tensor.number(index));
  return numbers;
}

std::vector<StepResult> drain(Pipeline& pipeline) {
  std::vector<StepResult> steps;
  for (StepResult& step : pipeline) steps.push_back(std::move(step));
  return steps;
}

std::vector<StepResult> run_all(const Graph& graph, const RunOptions& options,
                                const Registry& registry) {
  Pipeline pipeline(graph, options, registry);
  return drain(pipeline);
}

Numbers firsts(const std::vector<StepResult>& steps, const std::string& output) {
  Numbers numbers;
  for (const StepResult& step : steps) {
    for (std::int64_t index = 0; index < step.valid_count; ++index)
      numbers.push_back(step[output][index].number(0));
  }
  return numbers;
}

std::string digest_of(const Graph& graph, const RunOptions& options) {
  return digest_of(Pipeline(graph, options));
}

std::string digest_of(Pipeline pipeline) {
  Digest digest;
  for (const StepResult& step : pipeline) digest.add(pipeline.to_host(step));
  return digest.hex();
}

Tensor result_of(const Op& op, const Tensor& input, const std::string& layout) {
  GraphBuilder graph(Registry::builtin().schemas());
  const Call source = graph.add(
      "external_source", {},
      {{"dtype", name_of(input.dtype())}, {"ndim", input.shape().rank()}, {"layout", layout}},
      {.name = "in"});
  graph.output("out", graph.add(op, {source}));
  return run_all(graph.build(1), feeding({input})).at(0)["out"][0];
}

RunOptions feeding(std::vector<Tensor> samples) {
  RunOptions options;
  options.resources.external_sources["in"] = [samples = std::move(samples)](SampleKey key) {
    return key.sample_id < std::ssize(samples) ? std::optional(samples[key.sample_id])
                                               : std::nullopt;
  };
  return options;
}

Tensor bytes_of(const std::string& text) {
  return Tensor::of<std::uint8_t>({std::ssize(text)},
                                  std::vector<std::uint8_t>(text.begin(), text.end()));
}

}  // namespace headrace::test
