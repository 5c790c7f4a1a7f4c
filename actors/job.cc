#include "actors/job.h"

#include <fmt/format.h>

#include <set>

#include "core/hash.h"
#include "core/limits.h"
#include "core/log.h"
#include "core/machine.h"
#include "graph/placement.h"
#include "graph/subgraph.h"
#include "net/dispatcher.h"
#include "operators/jpeg/index_cache.h"

namespace headrace {
namespace {

std::vector<StageRunner> make_runners(const Plan& plan, const Registry& registry,
                                      const RunOptions& options, const BufferPool& results,
                                      const JobSite& site) {
  const auto is_part = [](const BoundNode& bound) { return bound.node.op == kRunGraphOp; };
  if (std::ranges::count_if(plan.nodes, is_part) > limits::kParts)
    throw GraphError(
        fmt::format("the graph has more than the limit of {} remote parts", limits::kParts));
  Resources resources = options.resources;
  resources.is_fed = site.is_served || site.is_eager;
  resources.cancelled = site.cancelled;
  resources.connect = [&](PartRequest part) {
    part.graph.batch_size = plan.batch_size;
    part.graph.seed = plan.seed;
    return connect_part(std::move(part), registry.schemas(), options, results, site.cancelled);
  };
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
  if ((found.drawn_from > 0) != (expected.drawn_from > 0))
    refuse("sampling: only one has weights or samples_per_epoch");
  if (found.shuffle != expected.shuffle) refuse("random_shuffle");
  if ((found.shuffle || found.drawn_from > 0) && shuffle_seed(other) != shuffle_seed(first))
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

void check_streams(const std::vector<StageRunner>& runners, const RunOptions& options,
                   bool is_served) {
  for (const StageRunner& runner : runners) {
    if (!runner.is_stream()) continue;
    const std::string subject = runner.first_node().node.describe();
    if (is_served) throw GraphError(subject + ": a stream cannot run on a node");
    if (options.on_error == OnError::replace || options.last_batch != LastBatch::partial) {
      throw GraphError(
          subject +
          ": a stream needs last_batch 'partial' and on_error 'fail' or 'skip'; give it a count");
    }
  }
}

std::optional<Dataset> combine_datasets(const std::vector<StageRunner>& runners,
                                        const StageRunner* reader) {
  if (reader == nullptr) return std::nullopt;
  std::set<std::string>
      fingerprints;  // Merging, placement and the order of stages must not matter.
  Dataset all = *reader->dataset();
  for (const StageRunner& runner : runners) {
    const Dataset* dataset = runner.dataset();
    if (dataset == nullptr) continue;
    fingerprints.insert(dataset->fingerprints.begin(), dataset->fingerprints.end());
    all.drawn_from = std::max(all.drawn_from, dataset->drawn_from);
  }
  all.seed = shuffle_seed(*reader);
  all.fingerprints.assign(fingerprints.begin(), fingerprints.end());
  return all;
}

Sampler make_sampler(const Plan& plan, const std::optional<Dataset>& found,
                     const RunOptions& options) {
  const Dataset dataset = found.value_or(Dataset{.seed = plan.seed});
  return Sampler({dataset.size, dataset.shuffle, dataset.seed, plan.batch_size, options.shard,
                  options.last_batch});
}

JobIdentity identify(const Plan& plan, const std::optional<Dataset>& dataset) {
  Hasher hasher;
  if (!dataset) return {plan.seed, plan.fingerprint, hasher.hex()};
  for (const std::string& fingerprint : dataset->fingerprints) hasher.add_text(fingerprint);
  return {plan.seed, plan.fingerprint, hasher.hex(), dataset->size.value_or(0)};
}

RunOptions with_crop_indexes(RunOptions options, const JobSite& site) {
  if (site.crop_indexes)
    options.resources.crop_indexes = std::make_shared<CropIndexCache>(site.crop_indexes);
  return options;
}

std::shared_ptr<Meters> make_meters(const std::vector<StageRunner>& runners,
                                    const RunOptions& options) {
  using Kind = OperatorProfile::Kind;
  std::vector<OperatorProfile> stages;
  for (const StageRunner& runner : runners) {
    const Schema& schema = *runner.first_node().schema;
    Kind kind = schema.name.starts_with("decoders.") ? Kind::decoder : Kind::other;
    if (reads_storage(runner)) kind = Kind::reader;
    if (runner.remote() != nullptr) kind = Kind::remote;
    stages.push_back({.name = runner.label(), .kind = kind, .nodes = {}});
  }
  return std::make_shared<Meters>(std::move(stages), options.trace);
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

std::unique_ptr<RemotePart> connect_part(PartRequest part, const SchemaSet& schemas,
                                         const RunOptions& options, BufferPool pool,
                                         const std::atomic<bool>* cancelled) {
  const ClusterOptions& cluster = options.cluster;
  const std::vector<std::string> nodes = part.nodes.empty() ? cluster.nodes : part.nodes;
  if (nodes.empty())
    throw GraphError("needs nodes to run on; give --nodes, or its argument 'nodes'");
  if (!options.resources.files.is_restricted()) {
    anchor_paths(part.graph, schemas);
  } else if (std::ranges::any_of(nodes,
                                 [](const std::string& entry) { return entry.starts_with('@'); })) {
    throw GraphError("a node does not read lists of nodes from files; name the addresses");
  }
  const net::ClusterKey key =
      cluster.key ? *cluster.key : net::ClusterKey::load_or_create(cluster.key_file);
  return net::dispatch_to_nodes(part, {nodes, key, cluster.wait, options.optimize, std::move(pool),
                                       cancelled, options.trace});
}

std::uint64_t shuffle_seed(const StageRunner& reader) {
  return reader.remote() != nullptr ? reader.dataset()->seed : reader.first_node().random_key.seed;
}

GpuChoice::GpuChoice(const Graph& graph, const RunOptions& options)
    : accelerator(options.accelerator),
      was_optional(std::ranges::count(graph.nodes, Device::automatic, &Node::device) > 0) {
  if (accelerator ||
      std::ranges::all_of(graph.nodes, [](const Node& node) { return node.device == Device::cpu; }))
    return;
  try {
    accelerator = gpu::open_cuda(options.gpu_index);
  } catch (const Error& error) {
    why_none = error.what();
  }
}

Job::Job(Graph graph, const Registry& registry, RunOptions options, const JobSite& site)
    : options_(with_crop_indexes(std::move(options), site)),
      threads_(thread_count(options_)),
      gpu_choice_(graph, options_),
      plan_(make_plan(std::move(graph), registry.schemas(),
                      {options_.optimize && !site.is_eager, gpu_choice_.accelerator != nullptr,
                       !site.is_served && !site.is_eager && !options_.cluster.nodes.empty()})),
      gpu_(open_gpu(plan_, gpu_choice_)),
      buffers_(site.buffers),
      runners_(make_runners(plan_, registry, options_, gpu_ ? gpu_->pinned : site.buffers, site)),
      meters_(make_meters(runners_, options_)),
      reader_(find_reader(runners_)),
      dataset_(combine_datasets(runners_, reader_)),
      sampler_(make_sampler(plan_, dataset_, options_)),
      start_{.job = identify(plan_, dataset_), .position = {options_.first_epoch, 0}} {
  if (gpu_choice_.was_optional && !gpu_choice_.why_none.empty())
    log_info(gpu_choice_.why_none + "; running on the CPU");
  for (const StageRunner& runner : runners_) {
    if (runner.remote() != nullptr) remote_parts_.push_back(runner.remote());
  }
  check_streams(runners_, options_, site.is_served);
  if (options_.resume_from) {
    options_.resume_from->check_matches(start_.job);
    start_ = *options_.resume_from;
  }
  writers_ = Writers(plan_, runners_, options_, start_.job, site.is_served);
  start_.position = writers_.choose_start(start_.position, plan_.outputs.empty());
  start_.position = sampler_.settle(start_.position);
  sampler_.check_divisible(start_.position);
  const std::int64_t next_epoch = start_.position.epoch + 1;
  if (!options_.epochs || next_epoch < *options_.epochs) sampler_.check_divisible({next_epoch, 0});
}

std::string Job::sample_name(std::int64_t sample_id) const {
  return reader_ == nullptr ? "" : reader_->first_operator().sample_name(sample_id);
}

std::int64_t Job::remote_capacity() const {
  std::int64_t steps = 0;
  for (const RemotePart* part : remote_parts_) steps += part->capacity();
  return steps;
}

bool Job::waits_for_storage() const {
  return std::ranges::any_of(
      runners_, [](const StageRunner& runner) { return runner.first_operator().waits(); });
}

Profile Job::profile() const {
  Profile profile = meters_->profile();
  profile.threads = threads_;
  profile.peak_buffer_bytes = buffers_.stats().peak_bytes_in_use;
  if (const CropIndexCache* indexes = options_.resources.crop_indexes.get()) {
    profile.crop_indexes_built = indexes->built();
    profile.crops_spliced = indexes->spliced();
  }
  for (std::size_t stage = 0; stage < runners_.size(); ++stage) {
    if (const RemotePart* part = runners_[stage].remote())
      profile.operators[stage].nodes = part->profiles();
  }
  return profile;
}

void Job::stop() const {
  for (RemotePart* part : remote_parts_) part->stop();
  if (gpu_) gpu_->stop();
}

bool reads_storage(const StageRunner& runner) {
  return runner.first_node().node.op.starts_with("readers.");
}

void check_options(const RunOptions& options) {
  const auto check = [](const char* name, std::optional<std::int64_t> count, std::int64_t least,
                        std::int64_t most) {
    if (count && (*count < least || *count > most)) {
      throw GraphError(fmt::format("{} must be from {} to {}, not {}", name, least, most, *count));
    }
  };
  check("epochs", options.epochs, 0, INT64_MAX);
  check("first_epoch", options.first_epoch, 0, INT64_MAX / 2);
  check("steps", options.steps, 0, INT64_MAX);
  check("max_errors", options.max_errors, 0, INT64_MAX);
  check("gpu_index", options.gpu_index, 0, INT32_MAX);
  check("threads", options.threads, 1, limits::kThreads);
  check("memory_budget_bytes", options.memory_budget_bytes, 1, INT64_MAX);
}

int thread_count(const RunOptions& options) { return options.threads.value_or(available_cores()); }

}  // namespace headrace
