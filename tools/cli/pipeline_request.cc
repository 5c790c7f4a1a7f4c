#include <fmt/format.h>

#include "engine/job/job.h"
#include "graph/pipeline_file.h"
#include "tools/cli/commands.h"

namespace headrace::cli {

Graph PipelineRequest::load() const {
  Settings by_name;
  for (const std::string& setting : settings) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos)
      throw GraphError(fmt::format("--set needs NAME=VALUE, not '{}'", setting));
    by_name[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  Graph graph = load_pipeline(path, registry.schemas(), by_name);
  graph.batch_size = batch_size.value_or(graph.batch_size);
  graph.seed = seed.value_or(graph.seed);
  return graph;
}

Plan PipelineRequest::plan(const Graph& graph) const {
  const bool asks = std::ranges::count(graph.vertices, Device::automatic, &Vertex::device) > 0;
  return make_plan(graph, registry.schemas(),
                   {options.optimize, asks && GpuChoice(graph, options).accelerator,
                    !options.cluster.nodes.empty()});
}

}  // namespace headrace::cli
