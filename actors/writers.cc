#include "actors/writers.h"

#include <algorithm>

namespace headrace {

Writers::Writers(const Plan& plan, const std::vector<StageRunner>& runners,
                 const RunOptions& options, const JobIdentity& job, bool is_served) {
  for (std::size_t stage = 0; stage < runners.size() && options.writes_shards; ++stage) {
    const BoundNode& bound = runners[stage].first_node();
    if (!bound.schema->writes_shards) continue;
    const auto effects = plan.results.begin() + std::ssize(plan.outputs);
    const std::size_t effect =
        std::find(effects, plan.results.end(), plan.stages[stage].outputs[0]) - effects;
    blaming(bound.node.describe(), [&] {
      if (is_served) throw GraphError("needs the whole stream, so it cannot be inside a run_graph");
      if (job.dataset_size == 0)
        throw GraphError("needs a reader with a size, to number its shards");
      if (options.shard.world > 1)
        throw GraphError("needs the whole stream; use --nodes in place of --shard");
      writers_.push_back(
          {bound.node.describe(), effect, runners[stage].first_operator().open_shards(job)});
    });
  }
}

Position Writers::choose_start(Position wanted, bool only_writes) const {
  if (writers_.empty()) return wanted;
  const auto first_missing = [](const Writer& writer) { return writer.shards->first_missing(); };
  const Writer& furthest_behind = *std::ranges::min_element(writers_, {}, first_missing);
  if (only_writes) return first_missing(furthest_behind);
  if (first_missing(furthest_behind) < wanted)
    throw CheckpointError(furthest_behind.subject +
                          ": a shard before the checkpoint is unfinished");
  return wanted;
}

void Writers::write(const std::vector<Batch>& effects, std::int64_t epoch,
                    const std::vector<std::int64_t>& places, Position next) {
  for (const auto& [subject, effect, shards] : writers_) {
    try {
      for (std::size_t index = 0; index < places.size(); ++index)
        shards->write({epoch, places[index]}, effects[effect][index].chars());
      shards->reach(next);
    } catch (const std::exception& error) {
      throw Error(subject + ": " + error.what());
    }
  }
}

}  // namespace headrace
