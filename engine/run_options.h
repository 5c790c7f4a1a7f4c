#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "core/trace.h"
#include "graph/checkpoint.h"
#include "graph/sampler.h"
#include "net/cluster_key.h"
#include "operators/resources.h"
#include "storage/cache_options.h"

namespace headrace {

namespace gpu {
class Accelerator;
}

// What to do with a bad sample.
enum class OnError : std::uint8_t {
  fail,     // Stop the job.
  skip,     // Drop it from every output.
  replace,  // Keep the batch full with another sample, chosen by key.
};

struct ClusterOptions {
  // Each is HOST:PORT, several separated by commas, or @FILE. Names and files are read again every
  // two seconds.
  std::vector<std::string> nodes{};
  std::filesystem::path key_file{};      // By default, the one in the user's config folder.
  std::optional<net::ClusterKey> key{};  // If set, it is used in place of the file.
  std::chrono::milliseconds wait = std::chrono::seconds(30);  // For a node, when there is none.
  // The share of steps that a second node computes too, so that the two can be compared. Unless it
  // is 0, so is the first step of each node.
  double audit_share = 0.01;
};

struct RunOptions {
  std::optional<std::int64_t> epochs = 1;  // Counted from the start of the job. None: no end.
  std::optional<std::int64_t> steps{};     // Counted from the start of this run.
  RankShare shard{};
  LastBatch last_batch = LastBatch::partial;
  OnError on_error = OnError::fail;
  // Bad samples allowed per epoch. By default 1% of the dataset, and at least 100.
  std::optional<std::int64_t> max_errors{};
  std::optional<Checkpoint> resume_from{};
  std::int64_t first_epoch = 0;  // Where to start if there is no checkpoint.
  Resources resources{};
  // If set, it keys the shuffle, the readers' draws among records, and replacements, in place of
  // the graph's seed and the readers' own. Ranks whose seeds differ need it to cover an epoch.
  std::optional<std::uint64_t> order_seed{};
  int gpu_index = 0;                                // As CUDA counts.
  std::shared_ptr<gpu::Accelerator> accelerator{};  // If set, it is used in place of `gpu_index`.
  bool writes_shards = true;                        // If false, writers store nothing.
  // The caller reports bad samples itself, and an epoch may hold nothing else.
  bool is_audit = false;

  // The rest never change the stream.
  std::optional<int> threads{};  // By default one per core that cgroups and Slurm allow.
  // For steps that are running or waiting to be taken, on the host and the GPU together. One step
  // is always allowed. By default 32 MiB per thread, and at least 96 MiB (1 GiB with a GPU) and 2
  // steps (4 with URLs); with nodes, up to 2 GiB if it takes that to keep them busy.
  std::optional<std::int64_t> memory_budget_bytes{};
  bool optimize = true;
  // If true, nothing of an epoch is computed until the consumer asks for a step of it. That is for
  // sources that the program may change between epochs.
  bool waits_for_each_epoch = false;
  ClusterOptions cluster{};
  // Called on the consumer's thread every 50 ms while it waits. If it throws, the wait ends with
  // that exception, and `next` can be called again.
  std::function<void()> while_waiting{};
  std::shared_ptr<Trace> trace{};  // If set, the job adds its timeline to it.
  CacheOptions cache{};
};

}  // namespace headrace
