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

// A reader that goes by the counts that a dataset ships has a fingerprint of those, where earlier
// jobs had one of all members. Returns whether the graph has such a reader.
bool forgo_counts(Graph& graph, const SchemaSet& schemas) {
  bool has_changed = false;
  for (Vertex& vertex : graph.vertices) {
    if (schemas.at(vertex.op)->find_argument("use_counts") != nullptr)
      has_changed |= vertex.arguments.try_emplace("use_counts", false).second;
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
  } catch (const CheckpointError& refusal) {
    const bool is_filtered = state_default_filters(graph, registry.schemas());
    const bool is_recounted = dynamic_cast<const OtherDataset*>(&refusal) != nullptr &&
                              forgo_counts(graph, registry.schemas());
    if (!is_filtered && !is_recounted) throw;
    const std::exception_ptr first = std::current_exception();
    try {
      auto job = std::make_shared<const Job>(std::move(graph), registry, std::move(options), host);
      if (is_filtered) {
        log_warning(
            "leaving out files of the rarer kinds, such as .gif and .jfif, since the checkpoint's "
            "job began without them");
      }
      return job;
    } catch (const MachineError&) {
      throw;
    } catch (const Error&) {
      std::rethrow_exception(first);
    }
  }
}

}  // namespace headrace
