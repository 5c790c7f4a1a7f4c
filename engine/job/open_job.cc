#include "engine/job/open_job.h"

#include "core/system/log.h"

namespace headrace {
namespace {

// Stating a reader's default filters keeps the graph's fingerprint, and admits no others.
bool state_default_filters(Graph& graph, const SchemaSet& schemas) {
  bool has_changed = false;
  for (Node& node : graph.nodes) {
    const ArgumentSpec* filters = schemas.at(node.op)->find_argument("file_filters");
    if (filters == nullptr || node.arguments.contains("file_list") ||
        node.arguments.contains("files"))
      continue;
    has_changed |= node.arguments.try_emplace(filters->name, filters->fallback).second;
  }
  return has_changed;
}

}  // namespace

std::shared_ptr<const Job> open_job(Graph graph, const Registry& registry, RunOptions options,
                                    const JobSite& site) {
  if (!options.resume_from)
    return std::make_shared<const Job>(std::move(graph), registry, std::move(options), site);
  try {
    return std::make_shared<const Job>(graph, registry, options, site);
  } catch (const CheckpointError&) {
    if (!state_default_filters(graph, registry.schemas())) throw;
    const std::exception_ptr refusal = std::current_exception();
    try {
      auto job = std::make_shared<const Job>(std::move(graph), registry, std::move(options), site);
      log_warning(
          "leaving out files of the rarer kinds, such as .gif and .jfif, since the checkpoint's "
          "job "
          "began without them");
      return job;
    } catch (const MachineError&) {
      throw;
    } catch (const Error&) {
      std::rethrow_exception(refusal);
    }
  }
}

}  // namespace headrace
