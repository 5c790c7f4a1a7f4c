#include "engine/job/job.h"

#include <fmt/format.h>

#include <set>

#include "core/hash.h"
#include "core/limits.h"
#include "core/system/log.h"
#include "core/system/machine.h"
#include "engine/job/order_seed.h"
#include "engine/job/stream_buffer.h"
#include "formats/jpeg/index_cache.h"
#include "graph/passes/subgraph.h"
#include "graph/serialize.h"
#include "operators/job_services.h"
#include "storage/remote/remotes.h"
#include "storage/storage.h"

namespace headrace {
namespace {

Plan plan_job(const Graph& graph, const SchemaSet& schemas, const RunOptions& options,
              const JobHost& host, const GpuChoice& gpu) {
  Plan plan = make_plan(
      graph, schemas,
      {.optimize = options.optimize && !host.is_eager,
       .has_gpu = gpu.accelerator != nullptr,
       .distribute = !host.is_served && !host.is_eager && !options.cluster.nodes.empty()});
  if (!options.order_seed) return plan;
  for (BoundNode& node : plan.vertices) impose_order_seed(node, *options.order_seed);
  return plan;
}

// The vertex has been validated, which limits how deep graphs nest, so this recursion is bounded.
bool mixes(const Vertex& vertex, const SchemaSet& schemas) {
  if (schemas.role_of(vertex) != Role::remote_part) return schemas.at(vertex.op)->mixes(vertex);
  return std::ranges::any_of(deserialize(vertex.arguments.at("graph").get<std::string>()).vertices,
                             [&](const Vertex& inner) { return mixes(inner, schemas); });
}

bool plan_mixes(const Plan& plan, const SchemaSet& schemas) {
  return std::ranges::any_of(plan.vertices,
                             [&](const BoundNode& bound) { return mixes(bound.vertex, schemas); });
}

// In debug mode the program can read any operator's batch, and feed back a batch that it computed
// from all those samples. So under `replace`, a feed counts as mixing the batch. Under `skip` it
// does not, because the step would be run again with fewer samples, and the program may rely on its
// size.
bool function_mixes(const Graph& graph, const SchemaSet& schemas, OnError policy) {
  return std::ranges::any_of(graph.vertices, [&](const Vertex& vertex) {
    return mixes(vertex, schemas) ||
           (schemas.role_of(vertex) == Role::feed && policy == OnError::replace);
  });
}

// So that a node which joins after a push to the Hub reads what the others do.
void pin_revisions(Graph& graph, const SchemaSet& schemas, const Storage& storage) {
  try {
    change_locations(graph, schemas, [&](const std::string& path) { return storage.pinned(path); });
  } catch (const Error& error) {
    // The nodes may have a token or a route that this machine lacks.
    log_warning(fmt::format("leaving it to the nodes to find the commit: {}", error.what()));
  }
}

std::vector<StageRunner> make_runners(const Plan& plan, const Registry& registry,
                                      const RunOptions& options, const BufferPool& results,
                                      const JobHost& host, StreamBuffer& streams) {
  const auto is_part = [](const BoundNode& bound) { return bound.role() == Role::remote_part; };
  if (std::ranges::count_if(plan.vertices, is_part) > limits::kParts)
    throw GraphError(
        fmt::format("the graph has more than the limit of {} remote parts", limits::kParts));
  Resources resources = options.resources;
  resources.is_fed = host.is_served || host.is_fed_here || host.is_eager;
  resources.cancelled = host.cancelled;
  const auto connect = [&](PartRequest part) {
    part.graph.batch_size = plan.batch_size;
    part.graph.seed = plan.seed;
    if (options.order_seed) impose_order_seed(part.graph, registry.schemas(), *options.order_seed);
    pin_revisions(part.graph, registry.schemas(), storage_of(resources));
    return connect_part(std::move(part), registry.schemas(), options, results, host.cancelled);
  };
  CacheOptions cache_options = options.cache;
  if (options.shard.world > 1) cache_options.is_for_a_rank = true;
  const auto cache = std::make_shared<DiskCache>(cache_options);
  resources.services = std::make_shared<JobServices>(JobServices{
      cache,
      host.crop_indexes ? std::make_shared<CropIndexCache>(host.crop_indexes, cache) : nullptr,
      connect, &registry.schemas(), std::make_shared<Remotes>()});
  for (const BoundNode& node : plan.vertices) streams.interpose(node, resources);
  std::vector<StageRunner> runners;
  runners.reserve(plan.stages.size());
  for (const Stage& stage : plan.stages) runners.emplace_back(plan, stage, registry, resources);
  for (const StageRunner& runner : runners) {
    const Dataset* dataset = runner.dataset();
    const auto& crop_indexes = resources.services->crop_indexes;
    if (dataset == nullptr || !crop_indexes) continue;
    const std::int64_t records = dataset->order.record_count;
    crop_indexes->expect_files(records > 0 ? records : dataset->size.value_or(0));
  }
  return runners;
}

// All readers see the same sample ids, so they must agree on what those are.
void check_agreement(const StageRunner& first, const StageRunner& other) {
  const auto refuse = [&](const std::string& reason) {
    throw GraphError(fmt::format("{}: readers advance together, but it and '{}' differ in {}",
                                 other.head().vertex.describe(), first.head().vertex.name, reason));
  };
  const Dataset& expected = *first.dataset();
  const Dataset& found = *other.dataset();
  if (found.size != expected.size) {
    refuse(
        fmt::format("size: {} and {} samples", found.size.value_or(0), expected.size.value_or(0)));
  }
  const std::string_view difference = order_of(other).difference_from(order_of(first));
  if (!difference.empty()) refuse(std::string(difference));
}

// Returns the source that decides the epoch. That is one with a size if there is any, and otherwise
// a streaming source. Returns null if the job has neither.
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

void check_streams(const std::vector<StageRunner>& runners, const Job& job, bool is_served) {
  const RunOptions& options = job.options();
  const bool is_plain = options.last_batch == LastBatch::partial;
  const bool repeats_steps = options.on_error == OnError::skip && job.mixes_batch();
  for (const StageRunner& runner : runners) {
    if (!runner.is_stream()) continue;
    const auto refuse = [&](const char* reason) {
      throw GraphError(fmt::format("{}: {}", runner.head().vertex.describe(), reason));
    };
    if (is_served) refuse("a stream cannot run on a node");
    if (options.on_error == OnError::replace)
      refuse("a stream needs on_error 'fail' or 'skip'; give it a count");
    if (job.sampler().options().dataset_size && options.last_batch == LastBatch::pad)
      refuse("a stream beside a reader with a size cannot be padded; give it a count");
    if (!StreamBuffer::serves(runner.head()) &&
        (!is_plain || repeats_steps || options.shard.world > 1))
      refuse("with these options its samples must be read twice; make it an external_source");
  }
}

std::optional<Dataset> combine_datasets(const std::vector<StageRunner>& runners,
                                        const StageRunner* reader) {
  if (reader == nullptr) return std::nullopt;
  // These are sets, so that the result does not depend on whether equal readers were merged, on
  // where they run, or on the order of their stages.
  std::set<std::string> fingerprints;
  std::set<std::string> proofs;
  Dataset all = *reader->dataset();
  all.order = order_of(*reader);
  for (const StageRunner& runner : runners) {
    const Dataset* dataset = runner.dataset();
    if (dataset == nullptr) continue;
    fingerprints.insert(dataset->fingerprints.begin(), dataset->fingerprints.end());
    if (!dataset->content_proof.empty()) proofs.insert(dataset->content_proof);
    all.order.record_count = std::max(all.order.record_count, dataset->order.record_count);
  }
  all.fingerprints.assign(fingerprints.begin(), fingerprints.end());
  if (proofs.size() > 1) {
    Hasher hasher;
    for (const std::string& proof : proofs) hasher.add_text(proof);
    all.content_proof = hasher.hex();
  } else if (!proofs.empty()) {
    all.content_proof = *proofs.begin();
  }
  return all;
}

Sampler make_sampler(const Plan& plan, const std::optional<Dataset>& found,
                     const RunOptions& options) {
  EpochOrder order = found ? found->order : EpochOrder{.seed = plan.seed};
  order.seed = options.order_seed.value_or(order.seed);
  return Sampler({found ? found->size : std::nullopt, order, plan.batch_size, options.shard,
                  options.last_batch});
}

JobIdentity identify(const Plan& plan, const std::optional<Dataset>& dataset) {
  Hasher hasher;
  if (!dataset) return {plan.seed, plan.fingerprint, hasher.hex()};
  for (const std::string& fingerprint : dataset->fingerprints) hasher.add_text(fingerprint);
  return {plan.seed, plan.fingerprint, hasher.hex(), dataset->size.value_or(0),
          std::string(dataset->order.name())};
}

std::shared_ptr<Meters> make_meters(const std::vector<StageRunner>& runners,
                                    const RunOptions& options) {
  using Kind = OperatorProfile::Kind;
  std::vector<OperatorProfile> stages;
  for (const StageRunner& runner : runners) {
    const Role role = runner.head().role();
    Kind kind = role == Role::decoder ? Kind::decoder : Kind::other;
    if (role == Role::reader) kind = Kind::reader;
    if (role == Role::external_source || role == Role::callback) kind = Kind::callback;
    if (role == Role::remote_part) kind = Kind::remote;
    stages.push_back({.name = runner.label(), .kind = kind, .nodes = {}});
  }
  return std::make_shared<Meters>(std::move(stages), options.trace);
}

std::shared_ptr<gpu::Context> open_gpu(const Plan& plan, const GpuChoice& choice) {
  // Find the vertex to name if there is no GPU. One that the user wrote is more helpful than a
  // transfer that the planner added.
  const BoundNode* user = nullptr;
  for (const BoundNode& bound : plan.vertices) {
    if (bound.vertex.device == Device::gpu && (user == nullptr || user->role() == Role::transfer))
      user = &bound;
  }
  if (user == nullptr) return nullptr;
  if (!choice.accelerator)
    throw GraphError(
        fmt::format("{}: {}; use device cpu or auto", user->vertex.describe(), choice.why_none));
  return std::make_shared<gpu::Context>(choice.accelerator);
}

}  // namespace

EpochOrder order_of(const StageRunner& reader) {
  EpochOrder order = reader.dataset()->order;
  if (reader.remote() == nullptr) order.seed = reader.head().random_key.seed;
  return order;
}

GpuChoice::GpuChoice(const Graph& graph, const RunOptions& options)
    : accelerator(options.accelerator),
      was_optional(std::ranges::count(graph.vertices, Device::automatic, &Vertex::device) > 0) {
  if (accelerator || std::ranges::all_of(graph.vertices, [](const Vertex& vertex) {
        return vertex.device == Device::cpu;
      }))
    return;
  try {
    accelerator = gpu::open_cuda(options.gpu_index);
  } catch (const Error& error) {
    why_none = error.what();
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the graph is freed once it is planned.
Job::Job(Graph graph, const Registry& registry, RunOptions options, const JobHost& host)
    : options_(std::move(options)),
      threads_(thread_count(options_)),
      gpu_choice_(graph, options_),
      own_order_seed_(options_.order_seed ? own_order_seed(graph, registry.schemas()) : 0),
      plan_(plan_job(graph, registry.schemas(), options_, host, gpu_choice_)),
      mixes_batch_(host.is_eager ? function_mixes(graph, registry.schemas(), options_.on_error)
                                 : plan_mixes(plan_, registry.schemas())),
      streams_(host.streams
                   ? host.streams
                   : std::make_shared<StreamBuffer>(plan_.batch_size, options_.shard.world)),
      gpu_(open_gpu(plan_, gpu_choice_)),
      buffers_(host.buffers),
      runners_(make_runners(plan_, registry, options_, gpu_ ? gpu_->pinned : host.buffers, host,
                            *streams_)),
      meters_(make_meters(runners_, options_)),
      reader_(find_reader(runners_)),
      dataset_(combine_datasets(runners_, reader_)),
      sampler_(make_sampler(plan_, dataset_, options_)),
      identity_(identify(plan_, dataset_)) {
  if (gpu_choice_.was_optional && !gpu_choice_.why_none.empty())
    log_info(gpu_choice_.why_none + "; running on the CPU");
  for (const StageRunner& runner : runners_) {
    if (runner.remote() != nullptr) remote_parts_.push_back(runner.remote());
  }
  check_streams(runners_, *this, host.is_served);
  // An order seed that differs from the graph's own takes the place of the seed in checkpoints. So
  // ranks that share an order can resume from each other's checkpoints, whatever their own seeds.
  if (options_.order_seed.value_or(own_order_seed_) != own_order_seed_)
    identity_.seed = *options_.order_seed;
  const Checkpoint wanted =
      options_.resume_from.value_or(Checkpoint{identity_, {options_.first_epoch, 0}});
  // Check this first, so that a refused job does not claim a writer's folder.
  if (options_.resume_from) check_owner(wanted);
  writers_ = Writers(*this, runners_, identity_, host.is_served);
  start_ = start_at(wanted);
  if (!host.streams) streams_->rewind(start_.first_computed);
}

void Job::check_owner(const Checkpoint& checkpoint) const {
  JobIdentity expected = identity_;
  if (checkpoint.job.seed == plan_.seed) expected.seed = plan_.seed;
  // If every source has a fingerprint and those match, the data is the same. The number of samples
  // can then differ only because a newer release reads the same files better. The job should still
  // resume, so that gets a warning instead of a refusal.
  const bool is_fingerprinted = dataset_ && std::ranges::count(dataset_->fingerprints, "") == 0;
  if (is_fingerprinted && checkpoint.job.dataset_fingerprint == expected.dataset_fingerprint &&
      checkpoint.job.graph_fingerprint == expected.graph_fingerprint)
    expected.dataset_size = checkpoint.job.dataset_size;
  checkpoint.check_matches(expected);
  if (expected.dataset_size != identity_.dataset_size) {
    log_warning(fmt::format(
        "the checkpoint's release found {} samples in these files, and this one finds {}; the rest "
        "of its epoch comes from the new order",
        expected.dataset_size, identity_.dataset_size));
  }
}

RunStart Job::start_at(Checkpoint checkpoint) const {
  checkpoint.job = identity_;
  checkpoint.position = sampler_.settle(checkpoint.position);
  // Only a whole epoch must divide among the ranks. The rest of a resumed one can always be shared
  // out, with padding if need be. So skip the check if that rest is all there is to do.
  const auto [epoch, consumed] = checkpoint.position;
  if (consumed == 0 || epoch + 1 < options_.epochs.value_or(INT64_MAX)) sampler_.check_divisible();
  return writers_.start(checkpoint);
}

std::string Job::sample_name(std::int64_t sample_id) const {
  return reader_ == nullptr ? "" : reader_->source()->sample_name(sample_id);
}

std::int64_t Job::remote_capacity() const {
  std::int64_t steps = 0;
  for (const RemotePart* part : remote_parts_) steps += part->capacity();
  return steps;
}

void Job::set_wanted(bool is_wanted) const {
  for (RemotePart* part : remote_parts_) part->set_wanted(is_wanted);
}

bool Job::waits_for_storage() const {
  return std::ranges::any_of(runners_, [](const StageRunner& runner) {
    return runner.source() != nullptr && runner.source()->is_remote();
  });
}

int Job::steps_at_once() const {
  int most = 1;
  for (const StageRunner& runner : runners_)
    most = std::max(most, runner.first_operator().steps_at_once());
  return most;
}

Profile Job::profile() const {
  Profile profile = meters_->profile();
  profile.threads = threads_;
  profile.peak_buffer_bytes = buffers_.stats().peak_bytes_in_use;
  for (std::size_t stage = 0; stage < runners_.size(); ++stage) {
    profile.operators[stage].counters = runners_[stage].counters().values();
    if (const RemotePart* part = runners_[stage].remote())
      profile.operators[stage].nodes = part->profiles();
  }
  return profile;
}

void Job::stop() const {
  for (const StageRunner& runner : runners_) runner.first_operator().stop();
  if (gpu_) gpu_->stop();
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
  check("the cache's limit", options.cache.limit_bytes, 0, CacheOptions::kMostBytes);
  check("the room for fetched bytes", options.cache.fetched_bytes, 0, CacheOptions::kMostBytes);
  check("the room for crop indexes", options.cache.crop_index_bytes, 0, CacheOptions::kMostBytes);
  check("the memory for crop indexes", options.cache.crop_index_memory_bytes, 0,
        CacheOptions::kMostBytes);
  check("memory_budget_bytes", options.memory_budget_bytes, 1, INT64_MAX);
}

int thread_count(const RunOptions& options) {
  return options.threads ? *options.threads : available_cores();
}

}  // namespace headrace
