#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/run_options.h"
#include "engine/stages/stage_runner.h"
#include "operators/sink.h"

namespace headrace {

class Job;
struct Delivery;

// Where a run starts, at first or after a seek.
struct RunStart {
  Checkpoint checkpoint{};
  // The checkpoint's position, or an earlier one if a shard must be written from its beginning. The
  // steps between the two go only to the writers.
  Position first_computed{};
};

// The open shards of all of a job's writers. All members throw Error, naming the writer.
class Writers {
 public:
  Writers() = default;
  Writers(const Job& job, const std::vector<StageRunner>& runners, const JobIdentity& identity,
          bool is_served);

  // Drops the shards that are being written, and returns where the run must start so that no shard
  // ends up missing. A job without outputs starts at the first shard that it has to write, whatever
  // `wanted` says.
  RunStart start(const Checkpoint& wanted);

  // Writes the samples of one step. Steps must come in the stream's order.
  void write(const Delivery& delivery);

 private:
  struct Writer {
    std::string subject;
    // The index of its encoded samples in Delivery::effects.
    std::size_t effect;
    std::unique_ptr<ShardWriter> shards;
  };

  RunStart choose_start(const Checkpoint& wanted) const;

  std::vector<Writer> writers_;
  bool only_writes_ = false;
  // True if this run leaves no sample out. Only then is it worth writing incomplete shards again.
  bool mends_ = false;
  // A run that goes back for a shard starts at a multiple of this. It is the batch size if what is
  // stored depends on where steps begin, as it does under `drop` or when an operator mixes the
  // batch.
  std::int64_t step_size_ = 1;
};

}  // namespace headrace
