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
  // The checkpoint's position, or an earlier one if a shard must be written from its beginning.
  Position first_computed{};
};

// The open shards of all of a job's writers. All members throw Error, naming the writer.
class Writers {
 public:
  Writers() = default;
  Writers(const Job& job, const std::vector<StageRunner>& runners, const JobIdentity& identity,
          bool is_served);

  // Drops the shards that are being written, and says where the run must start so that it leaves
  // no gap. A job that does nothing but write starts at the first shard that it has to write,
  // whatever `wanted` says.
  RunStart start(const Checkpoint& wanted);

  // One step, in stream order.
  void write(const Delivery& delivery);

 private:
  struct Writer {
    std::string subject;
    std::size_t effect;
    std::unique_ptr<ShardWriter> shards;
  };

  RunStart choose_start(const Checkpoint& wanted) const;

  std::vector<Writer> writers_;
  bool only_writes_ = false;
  bool mends_ = false;  // The run leaves no sample out, so it writes incomplete shards again.
  // What is stored depends on where steps start, if this is above 1.
  std::int64_t step_size_ = 1;
};

}  // namespace headrace
