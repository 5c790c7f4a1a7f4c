#include <fmt/format.h>

#include "actors/pipeline.h"
#include "core/file.h"
#include "core/system/text.h"
#include "graph/serialize.h"
#include "operators/readers/reader.h"
#include "tools/cli/commands.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/run_summary.h"

namespace headrace::cli {
namespace {

void print_dataset(const Dataset& dataset) {
  fmt::print("{} samples, {} classes, {} entries ignored\n", dataset.size.value_or(0),
             dataset.class_names.size(), dataset.ignored_entries);
  for (std::size_t label = 0; label < dataset.class_names.size(); ++label) {
    fmt::print("  {}  {}\n", label, printable(dataset.class_names[label]));
  }
  std::fflush(stdout);
}

// Otherwise damage goes unseen if it lies outside a crop, or if the decoder can paint over it.
void make_decoders_strict(Graph& graph, const SchemaSet& schemas) {
  for (Vertex& vertex : graph.vertices) {
    const Schema& schema = *schemas.at(vertex.op);
    if (schema.role == Role::decoder && schema.find_argument("strict") != nullptr)
      vertex.arguments["strict"] = true;
  }
}

// Runs one epoch. Each bad sample is printed at once, so an interrupt loses none.
void check_data(Graph graph, const Registry& registry, RunOptions options) {
  make_decoders_strict(graph, registry.schemas());
  options.on_error = OnError::skip;
  options.max_errors = INT64_MAX;
  options.writes_shards = false;
  options.is_audit = true;
  std::optional<Pipeline> pipeline(std::in_place, graph, options, registry);
  if (pipeline->dataset() == nullptr) return fmt::print("no dataset\n");
  if (const std::int64_t records = pipeline->dataset()->order.record_count; records > 0) {
    read_every_record(graph, registry.schemas(), records);
    pipeline.emplace(graph, options, registry);
  }
  print_dataset(*pipeline->dataset());
  ProgressBar bar(1);
  RunSummary summary(false);
  std::size_t printed = 0;
  for (bool has_more = true; has_more;) {
    const std::optional<StepResult> step = pipeline->next();
    for (; printed < pipeline->passed_over().size(); ++printed)
      fmt::print("bad: {}\n", printable(pipeline->passed_over()[printed].message));
    std::fflush(stdout);
    has_more = step.has_value();
    if (step) summary.add(*step);
    bar.update(0, pipeline->checkpoint(), summary.samples_per_second());
  }
  const std::int64_t size = pipeline->dataset()->size.value_or(0);
  if (printed > 0) throw SampleError(fmt::format("{} of {} samples are bad", printed, size));
  fmt::print("all {} samples are good\n", size);
}

}  // namespace

void check(const PipelineRequest& pipeline, const CheckRequest& request) {
  const Registry& registry = pipeline.registry;
  const Graph graph = pipeline.load();
  const Plan plan = pipeline.plan(graph);
  fmt::print("{}: the graph is valid\n", printable(pipeline.path));
  for (const auto& [name, port] : plan.outputs)
    fmt::print("  {}: {}\n", printable(name), printable(to_string(plan.spec_of(port))));
  if (request.save_path) write_file_atomically(*request.save_path, serialize(graph));
  if (request.reads_data) check_data(graph, registry, pipeline.options);
}

}  // namespace headrace::cli
