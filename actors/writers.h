#pragma once

#include <memory>
#include <string>
#include <vector>

#include "actors/run_options.h"
#include "operators/stage_runner.h"

namespace headrace {

// The open shards of all of a job's writers. All members throw Error, naming the writer.
class Writers {
 public:
  Writers() = default;
  Writers(const Plan& plan, const std::vector<StageRunner>& runners, const RunOptions& options,
          const JobIdentity& job, bool is_served);

  // A job that does nothing but write starts at its first missing shard. Any other starts at
  // `wanted`, which must not leave a gap in a shard.
  Position choose_start(Position wanted, bool only_writes) const;

  // One step, in stream order. `effects` are the plan's results after its outputs, and `places`
  // says where each valid sample lies in the epoch's order.
  void write(const std::vector<Batch>& effects, std::int64_t epoch,
             const std::vector<std::int64_t>& places, Position next);

 private:
  struct Writer {
    std::string subject;
    std::size_t effect;
    std::unique_ptr<ShardWriter> shards;
  };

  std::vector<Writer> writers_;
};

}  // namespace headrace
