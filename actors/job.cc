#include "actors/job.h"

#include <fmt/format.h>

#include <set>

#include "core/compute_pool.h"
#include "core/hash.h"
#include "core/limits.h"
#include "core/log.h"
#include "graph/placement.h"

namespace headrace {
namespace {

std::vector<StageRunner> make_runners(const Plan& plan, const Registry& registry,
                                      const Resources& resources) {
  std::vector<StageRunner> runners;
  runners.reserve(plan.stages.size());
  for (const Stage& stage : plan.stages) runners.emplace_back(plan, stage, registry, resources);
  return runners;
}

// All readers see the same sample ids, so they must agree on what those are.
void check_agreement(const StageRunner& first, const StageRunner& other) {
  const auto refuse = [&](const std::string& reason) {
    throw GraphError(fmt::format("{}: readers advance together, but it and '{}' differ in {}",
                                 other.first_node().node.describe(), first.first_node().node.name,
                                 reason));
  };
  const Dataset& expected = *first.dataset();
  const Dataset& found = *other.dataset();
  if (found.size != expected.size) {
    refuse(
        fmt::format("size: {} and {} samples", found.size.value_or(0), expected.size.value_or(0)));
  }
  if (found.shuffle != expected.shuffle) refuse("random_shuffle");
  if (found.shuffle && other.first_node().random_key.seed != first.first_node().random_key.seed)
    refuse("seed");
}

// A reader with a size wins over a stream.
const StageRunner* find_reader(const std::vector<StageRunner>& runners) {
  const StageRunner* sized = nullptr;
  const StageRunner* stream = nullptr;
  for (const StageRunner& runner : runners) {
    if (runner.dataset() == nullptr) continue;
    if (!runner.dataset()->size) {
      stream = &runner;
    } else if (sized == nullptr) {
      sized = &runner;
    } else {
      check_agreement(*sized, runner);
    }
  }
  return sized != nullptr ? sized : stream;
}

void check_streams(const std::vector<StageRunner>& runners, const RunOptions& options) {
  if (options.on_error != OnError::replace && options.last_batch == LastBatch::partial) return;
  for (const StageRunner& runner : runners) {
    if (runner.is_stream()) {
      throw GraphError(
          runner.first_node().node.describe() +
          ": a stream needs last_batch 'partial' and on_error 'fail' or 'skip'; give it a count");
    }
  }
}

Sampler make_sampler(const Plan& plan, const StageRunner* reader, const RunOptions& options) {
  SamplerOptions sampler{.seed = plan.seed,
                         .batch_size = plan.batch_size,
                         .shard = options.shard,
                         .last_batch = options.last_batch};
  if (reader != nullptr) {
    sampler.dataset_size = reader->dataset()->size;
    sampler.shuffle = reader->dataset()->shuffle;
    sampler.seed = reader->first_node().random_key.seed;
  }
  return Sampler(sampler);
}

JobIdentity identify(const Plan& plan, const std::vector<StageRunner>& runners,
                     const Sampler& sampler) {
  std::set<std::string> datasets;  // A set, since merging and the order of stages must not matter.
  for (const StageRunner& runner : runners) {
    if (runner.dataset() != nullptr) datasets.insert(runner.dataset()->fingerprint);
  }
  Hasher hasher;
  for (const std::string& dataset : datasets) hasher.add_text(dataset);
  return {plan.seed, plan.fingerprint, hasher.hex(), sampler.options().dataset_size.value_or(0)};
}

std::shared_ptr<gpu::Context> open_gpu(const Plan& plan, const GpuChoice& choice) {
  // Blames an operator that the user wrote, if any is on the GPU, rather than a transfer.
  const Node* user = nullptr;
  for (const BoundNode& bound : plan.nodes) {
    if (bound.node.device == Device::gpu && (user == nullptr || user->op == kTransferOp))
      user = &bound.node;
  }
  if (user == nullptr) return nullptr;
  if (!choice.accelerator)
    throw GraphError(
        fmt::format("{}: {}; use device cpu or auto", user->describe(), choice.why_none));
  return std::make_shared<gpu::Context>(choice.accelerator);
}

}  // namespace

GpuChoice::GpuChoice(const Graph& graph, const RunOptions& options)
    : accelerator(options.accelerator) {
  if (accelerator ||
      std::ranges::all_of(graph.nodes, [](const Node& node) { return node.device == Device::cpu; }))
    return;
  try {
    accelerator = gpu::open_cuda(options.gpu_index);
  } catch (const Error& error) {
    why_none = error.what();
  }
}

Job::Job(Graph graph, const Registry& registry, RunOptions options)
    : options_(std::move(options)),
      gpu_choice_(graph, options_),
      plan_(make_plan(std::move(graph), registry.schemas(),
                      {options_.optimize, gpu_choice_.accelerator != nullptr})),
      gpu_(open_gpu(plan_, gpu_choice_)),
      runners_(make_runners(plan_, registry, options_.resources)),
      reader_(find_reader(runners_)),
      sampler_(make_sampler(plan_, reader_, options_)),
      start_{.job = identify(plan_, runners_, sampler_)} {
  if (!gpu_choice_.why_none.empty()) log_info(gpu_choice_.why_none + "; running on the CPU");
  check_streams(runners_, options_);
  if (options_.resume_from) {
    options_.resume_from->check_matches(start_.job);
    start_ = *options_.resume_from;
  }
  start_.position = sampler_.settle(start_.position);
  sampler_.check_divisible(start_.position);
  const std::int64_t next_epoch = start_.position.epoch + 1;
  if (!options_.epochs || next_epoch < *options_.epochs) sampler_.check_divisible({next_epoch, 0});
}

void check_options(const RunOptions& options) {
  const auto check = [](const char* name, std::optional<std::int64_t> count, std::int64_t least,
                        std::int64_t most) {
    if (count && (*count < least || *count > most)) {
      throw GraphError(fmt::format("{} must be from {} to {}, not {}", name, least, most, *count));
    }
  };
  check("epochs", options.epochs, 0, INT64_MAX);
  check("steps", options.steps, 0, INT64_MAX);
  check("max_errors", options.max_errors, 0, INT64_MAX);
  check("gpu_index", options.gpu_index, 0, INT32_MAX);
  check("threads", options.threads, 1, limits::kThreads);
  check("memory_budget_bytes", options.memory_budget_bytes, 1, INT64_MAX);
}

int thread_count(const RunOptions& options) { return options.threads.value_or(available_cores()); }

}  // namespace headrace
