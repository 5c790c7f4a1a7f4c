#include "engine/job/open_job.h"

#include "core/system/log.h"

namespace headrace {
namespace {

// Writes out the default `file_filters` of each reader that leaves them unset, and returns whether
// there was any. A reader that is given filters lists no rarer kinds of file besides. The graph's
// fingerprint stays the same, since it ignores arguments that equal their defaults.
bool state_default_filters(Graph& graph, const SchemaSet& schemas) {
  bool has_changed = false;
  for (Vertex& vertex : graph.vertices) {
    const ArgumentSpec* filters = schemas.at(vertex.op)->find_argument("file_filters");
    if (filters == nullptr || vertex.arguments.contains("file_list") ||
        vertex.arguments.contains("files"))
      continue;
    has_changed |= vertex.arguments.try_emplace(filters->name, filters->fallback).second;
  }
  return has_changed;
}

}  // namespace

std::shared_ptr<const Job> open_job(Graph graph, const Registry& registry, RunOptions options,
                                    const JobHost& host) {
  if (!options.resume_from)
    return std::make_shared<const Job>(std::move(graph), registry, std::move(options), host);
  try {
    return std::make_shared<const Job>(graph, registry, options, host);
  } catch (const CheckpointError&) {
    if (!state_default_filters(graph, registry.schemas())) throw;
    const std::exception_ptr refusal = std::current_exception();
    try {
      auto job = std::make_shared<const Job>(std::move(graph), registry, std::move(options), host);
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
