#include "engine/job/writers.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/system/log.h"
#include "engine/job/job.h"
#include "engine/steps/pending_step.h"

namespace headrace {
namespace {

template <typename Action>
void naming(const std::string& subject, const Action& action) {
  try {
    action();
  } catch (const std::exception& error) {
    if (owner_of(error) == FaultOwner::machine) throw MachineError(subject + ": " + error.what());
    throw Error(subject + ": " + error.what());
  }
}

}  // namespace

Writers::Writers(const Job& job, const std::vector<StageRunner>& runners,
                 const JobIdentity& identity, bool is_served) {
  const Plan& plan = job.plan();
  const RunOptions& options = job.options();
  const bool drops = options.last_batch == LastBatch::drop;
  only_writes_ = plan.outputs.empty();
  mends_ = options.on_error == OnError::fail && !drops;
  if (drops || job.mixes_batch()) step_size_ = plan.batch_size;
  for (std::size_t stage = 0; stage < runners.size() && options.writes_shards; ++stage) {
    const BoundNode& bound = runners[stage].head();
    if (!bound.schema->writes_shards) continue;
    const auto effects = plan.results.begin() + std::ssize(plan.outputs);
    const std::size_t effect =
        std::find(effects, plan.results.end(), plan.stages[stage].outputs[0]) - effects;
    blaming(bound.vertex.describe(), [&] {
      if (is_served) throw GraphError("needs the whole stream, so it cannot be inside a run_graph");
      if (identity.dataset_size == 0)
        throw GraphError("needs a reader with a size, to number its shards");
      if (options.shard.world > 1)
        throw GraphError("needs the whole stream; use --nodes in place of --shard");
      const Sink* sink = runners[stage].first_operator().as_sink();
      if (sink == nullptr) throw GraphError("its schema says `writes_shards`, but it is no Sink");
      writers_.push_back({bound.vertex.describe(), effect, sink->open_shards(identity)});
    });
  }
}

RunStart Writers::choose_start(const Checkpoint& wanted) const {
  Position first = only_writes_ ? Position{INT64_MAX, 0} : wanted.position;
  for (const Writer& writer : writers_) {
    first = std::min(first, writer.shards->first_missing());
    if (only_writes_ && mends_) {
      for (const Position shard : writer.shards->incomplete()) first = std::min(first, shard);
    } else if (!only_writes_ && first.epoch < wanted.position.epoch) {
      throw CheckpointError(
          fmt::format("{}: cannot start in epoch {}, since epoch {} lacks a shard", writer.subject,
                      wanted.position.epoch, first.epoch));
    }
  }
  if (first == wanted.position && !only_writes_) return {wanted, first};
  first.consumed -= first.consumed % step_size_;
  RunStart start{wanted, first};
  if (only_writes_) start.checkpoint.position = first;
  return start;
}

RunStart Writers::start(const Checkpoint& wanted) {
  if (writers_.empty()) return {wanted, wanted.position};
  const RunStart start = choose_start(wanted);
  for (const Writer& writer : writers_) {
    writer.shards->start(start.first_computed, mends_);
    const std::vector<Position> incomplete = writer.shards->incomplete();
    const auto kept = std::ranges::count_if(
        incomplete, [&](Position shard) { return !mends_ || shard < start.first_computed; });
    if (kept > 0) {
      log_warning(fmt::format(
          "{}: {} shard(s) lack samples that an earlier run passed over or dropped; a run from the "
          "start, with --on-error fail and without --last-batch drop, writes them again",
          writer.subject, kept));
    }
    if (kept < std::ssize(incomplete)) {
      log_info(fmt::format("{}: writing {} shard(s) again that lack samples", writer.subject,
                           std::ssize(incomplete) - kept));
    }
  }
  return start;
}

void Writers::write(const Delivery& delivery) {
  const StepResult& step = delivery.result;
  for (const Writer& writer : writers_) {
    naming(writer.subject, [&] {
      for (std::size_t index = 0; index < delivery.places.size(); ++index) {
        writer.shards->write({step.epoch, delivery.places[index]},
                             delivery.effects[writer.effect][index].chars(),
                             std::ranges::binary_search(step.replacements, index));
      }
      writer.shards->reach(delivery.next);
    });
  }
}

}  // namespace headrace
