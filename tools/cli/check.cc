#include <fmt/format.h>

#include "actors/pipeline.h"
#include "core/file.h"
#include "core/text.h"
#include "graph/serialize.h"
#include "tools/cli/commands.h"

namespace headrace::cli {
namespace {

void list_data(const Graph& graph, const Registry& registry, const ClusterOptions& cluster) {
  const Pipeline pipeline(
      graph, {.steps = 0, .writes_shards = false, .threads = 1, .cluster = cluster}, registry);
  const Dataset* dataset = pipeline.dataset();
  if (dataset == nullptr) return fmt::print("no dataset\n");
  fmt::print("{} samples, {} classes, {} entries ignored\n", dataset->size.value_or(0),
             dataset->class_names.size(), dataset->ignored_entries);
  for (std::size_t label = 0; label < dataset->class_names.size(); ++label) {
    fmt::print("  {}  {}\n", label, printable(dataset->class_names[label]));
  }
}

}  // namespace

void check(const PipelineRequest& pipeline, const CheckRequest& request) {
  const Registry registry = Registry::builtin();
  const Graph graph = pipeline.load(registry);
  const Plan plan = pipeline.plan(graph, registry);
  fmt::print("{}: the graph is valid\n", printable(pipeline.path));
  for (const auto& [name, port] : plan.outputs)
    fmt::print("  {}: {}\n", printable(name), printable(to_string(plan.spec_of(port))));
  if (request.list_data) list_data(graph, registry, pipeline.options.cluster);
  if (request.save_path) write_file_atomically(*request.save_path, serialize(graph));
}

}  // namespace headrace::cli
