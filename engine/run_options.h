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
  replace,  // Put another sample in its place. The seed, the epoch and its id choose which.
};

struct ClusterOptions {
  // Each entry is HOST:PORT, several of those separated by commas, or @FILE for a file that lists
  // them. Host names are looked up again, and files read again, every two seconds.
  std::vector<std::string> nodes{};
  std::filesystem::path key_file{};      // By default, the one in the user's config folder.
  std::optional<net::ClusterKey> key{};  // If set, it is used in place of the file.
  // How long the consumer waits for a step that no node can compute, before the job stops.
  std::chrono::milliseconds wait = std::chrono::seconds(30);
  // The share of steps that a second node computes too, so that the two results can be compared.
  // Unless the share is 0, the first step of each node is also computed twice.
  double audit_share = 0.01;
};

struct RunOptions {
  // The number of epochs, counted from epoch 0 even after a resume. If unset, the job has no end.
  std::optional<std::int64_t> epochs = 1;
  // The most steps to deliver, counted from the start of this run or from the last seek.
  std::optional<std::int64_t> steps{};
  // Which rank this process is, and how many ranks there are.
  RankShare shard{};
  LastBatch last_batch = LastBatch::partial;
  OnError on_error = OnError::fail;
  // Bad samples allowed per epoch. By default 1% of the dataset, and at least 100.
  std::optional<std::int64_t> max_errors{};
  std::optional<Checkpoint> resume_from{};
  std::int64_t first_epoch = 0;  // Where to start if there is no checkpoint.
  Resources resources{};
  // If set, this seed decides the shuffle, the readers' draws among records and the replacements,
  // in place of the graph's seed and the readers' own. Ranks whose graphs have different seeds must
  // share an order seed, or they will not see each sample once between them.
  std::optional<std::uint64_t> order_seed{};
  int gpu_index = 0;                                // In CUDA's numbering.
  std::shared_ptr<gpu::Accelerator> accelerator{};  // If set, it is used in place of `gpu_index`.
  bool writes_shards = true;                        // If false, writers store nothing.
  // For a run that checks a dataset. Bad samples are not logged, since the caller reports them, and
  // it is no error if every sample of an epoch is bad.
  bool is_audit = false;

  // The options below never change the stream.
  std::optional<int> threads{};  // By default one per core that cgroups and Slurm allow.
  // The memory for steps that are running or waiting to be taken, on the host and the GPU together.
  // One step is always allowed, however large it is.
  //
  // The default is 32 MiB per thread, but at least 96 MiB, or 1 GiB with a GPU. With nodes it grows
  // to 2 GiB if that is needed to keep them busy. The default also always allows 2 steps, or 4 if
  // the data comes from URLs.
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
