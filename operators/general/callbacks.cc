// Operators that call the embedding program, on the job's threads or in worker processes.

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "graph/passes/sites.h"
#include "operators/families.h"
#include "operators/general/declared_spec.h"
#include "operators/workers/worker_pool.h"

namespace headrace {
namespace {

constexpr int kMostTensors = 64;
// An output stays in shared memory only if it fills more than one part in this many.
constexpr std::int64_t kShareWorthHolding = 8;

SampleFunction function_for(const BoundNode& node, const Resources& resources) {
  const std::string& name = node.vertex.random_name;
  if (const auto found = resources.functions.find(name);
      found != resources.functions.end() && found->second)
    return found->second;
  const auto found = resources.external_sources.find(name);
  if (found == resources.external_sources.end() || !found->second) {
    throw GraphError(
        "nothing feeds it; the program that embeds the pipeline must supply a function under this "
        "name");
  }
  return [source = found->second](SampleKey key, const auto&, RandomStream) {
    const std::optional<Tensor> tensor = source(key);
    return tensor ? std::optional(std::vector{*tensor}) : std::nullopt;
  };
}

// Returns the processes that compute a vertex: those that the embedding program lends, or on a node
// new ones. Returns null if the vertex has a function to call instead.
std::shared_ptr<WorkerPool> workers_for(const BoundNode& node, const Resources& resources) {
  if (const auto lent = resources.workers.find(node.vertex.random_name);
      lent != resources.workers.end())
    return lent->second;
  if (!node.has(kProgramArgument) || resources.functions.contains(node.vertex.random_name))
    return nullptr;
  if (resources.python.modules.empty())
    throw GraphError("no Python may run here; start a node with --python-module");
  const std::string& pickle = node.text(kProgramArgument);
  const auto program = std::make_shared<Segment>();
  const std::int64_t size = std::ssize(pickle);
  std::memcpy(program->at(program->append(size), size).get(), pickle.data(), size);
  const int count =
      std::min(static_cast<int>(node.integer("workers")), resources.python.most_workers);
  return std::make_shared<WorkerPool>(
      count, [python = resources.python, program, count](int place) {
        return WorkerProcess::start_python(python, program->descriptor(), place, count);
      });
}

// Makes the task for the samples at `places`. An input that has a gap is sent empty, and its sample
// gets a fault.
WorkerPool::Task task_for(const StepContext& step, const BoundNode& node,
                          const std::vector<std::size_t>& places) {
  const StageWork& work = *step.work();
  WorkerPool::Task task{.request = {node.vertex.random_name, step.epoch()},
                        .step = work.step,
                        .counters = work.counters};
  for (const std::size_t place : places) {
    const std::int64_t id = step.sample_ids()[place];
    RandomStream random(node.random_key, step.epoch(), id);
    Parcel::Sample& sample =
        task.request.samples.emplace_back(Parcel::Sample{id, {random.bits(), random.bits()}});
    std::vector<Tensor>& inputs = task.inputs.emplace_back();
    if (const auto gap = gravest_gap(work.inputs, place))
      sample.fault = {gap->owner(), gap->message};
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const Sample& given = work.inputs[input]->samples[place];
      inputs.push_back(given.gap ? Tensor() : given.tensor);
    }
  }
  return task;
}

void note_work(const StepContext& step, const WorkerPool::Answer& answer) {
  step.note_wait(answer.begin, fmt::format("worker {}", answer.place));
}

class WithWorkers : public StepOperator {
 public:
  // Two for each, so that none waits while the consumer takes its last step.
  int steps_at_once() const final { return workers_ ? 2 * workers_->size() : 1; }
  void stop() const final {
    if (workers_) workers_->stop();
  }

 protected:
  WithWorkers(const BoundNode& node, const Resources& resources)
      : node_(node), workers_(workers_for(node, resources)) {}

  const BoundNode& node_;
  const std::shared_ptr<WorkerPool> workers_;  // May be null.
};

class Function : public WithWorkers {
 public:
  Function(const BoundNode& node, const Resources& resources)
      : WithWorkers(node, resources),
        function_(workers_ ? nullptr : function_for(node, resources)) {}

  void run_step(const StepContext& step, StepDone done) const final {
    if (!workers_)
      return step.for_each_sample(std::bind_front(&Function::call, this), std::move(done));
    std::vector<std::size_t> places = step.sound_places();
    WorkerPool::Task task = task_for(step, node_, places);
    task.done = [this, step, places = std::move(places),
                 done = std::move(done)](WorkerPool::Answer answer) {
      note_work(step, answer);
      step.for_each_sample(std::bind_front(&Function::take, this,
                                           std::make_shared<const Results>(
                                               places, std::move(answer), node_.outputs.size())),
                           done);
    };
    workers_->submit(std::move(task));
  }

 protected:
  virtual void found_nothing(SampleContext& /*sample*/) const {
    throw Error("the function returned nothing");
  }

 private:
  // A worker's answer to one step.
  struct Results {
    Results(std::vector<std::size_t> asked, WorkerPool::Answer given, std::size_t output_count)
        : places(std::move(asked)), answer(std::move(given)), output_bytes(output_count) {
      for (const Parcel::Sample& sample : answer.parcel.samples) {
        for (std::size_t output = 0; output < std::min(output_count, sample.tensors.size());
             ++output)
          output_bytes[output] += sample.tensors[output].size_bytes();
      }
    }

    std::vector<std::size_t> places;
    WorkerPool::Answer answer;
    std::vector<std::int64_t> output_bytes;
  };

  void call(SampleContext& sample) const {
    std::vector<Tensor> inputs(sample.input_count());
    for (int index = 0; index < sample.input_count(); ++index) inputs[index] = sample.input(index);
    const auto results = function_({sample.epoch(), sample.sample_id()}, inputs, sample.random());
    if (!results) return found_nothing(sample);
    check(*results);
    for (int output = 0; const Tensor& tensor : *results) copy(tensor, output++, sample);
  }

  void take(const std::shared_ptr<const Results>& results, SampleContext& sample) const {
    const Parcel& parcel = results->answer.parcel;
    const Buffer& memory = results->answer.memory;
    if (parcel.fault) parcel.fault->raise();
    const Parcel::Sample& given = parcel.samples.at(
        std::ranges::lower_bound(results->places, sample.index()) - results->places.begin());
    if (given.fault) given.fault->raise();
    std::vector<Tensor> tensors;
    tensors.reserve(given.tensors.size());
    for (const auto& [dtype, shape, offset] : given.tensors)
      tensors.emplace_back(dtype, shape, Buffer(memory, memory.get() + offset));
    check(tensors);
    for (int output = 0; output < std::ssize(tensors); ++output) {
      // A program that keeps the labels of each step must not keep the images with them.
      if (results->output_bytes[output] * kShareWorthHolding <= parcel.used_bytes) {
        copy(tensors[output], output, sample);
      } else {
        sample.adopt_output(output, tensors[output], true);
      }
    }
  }

  void check(const std::vector<Tensor>& tensors) const {
    const std::vector<TensorSpec>& specs = node_.outputs;
    if (tensors.size() != specs.size())
      throw SampleError(
          fmt::format("gave {} values where num_outputs is {}", tensors.size(), specs.size()));
    for (std::size_t output = 0; output < specs.size(); ++output) {
      const Tensor& tensor = tensors[output];
      const TensorSpec& spec = specs[output];
      if (tensor.dtype() == spec.dtype && spec.shape.admits(tensor.shape())) continue;
      throw SampleError(
          fmt::format("gave {} where {} was declared; see its arguments dtype and ndim",
                      to_string(TensorSpec{tensor.dtype(), tensor.shape()}), to_string(spec)));
    }
  }

  static void copy(const Tensor& tensor, int output, SampleContext& sample) {
    std::ranges::copy(tensor.bytes(),
                      sample.allocate_output(output, tensor.shape()).mutable_bytes().begin());
  }

  SampleFunction function_;
};

class External final : public Function, public Source {
 public:
  External(const BoundNode& node, const Resources& resources)
      : Function(node, resources), dataset_(counted_dataset(node)) {}

  const Source* as_source() const override { return this; }
  const Dataset& dataset() const override { return dataset_; }

 private:
  void found_nothing(SampleContext& sample) const override {
    if (dataset_.size) throw Error("the source returned nothing for a sample below its count");
    sample.end_stream();
  }

  Dataset dataset_;
};

class PythonStep final : public WithWorkers {
 public:
  PythonStep(const BoundNode& node, const Resources& resources) : WithWorkers(node, resources) {
    if (!workers_) throw GraphError("it has no workers; only headrace.torch.DataLoader can use it");
  }

  void run_step(const StepContext& step, StepDone done) const override {
    std::vector<std::size_t> places(step.sample_ids().size());
    std::iota(places.begin(), places.end(), 0);
    WorkerPool::Task task = task_for(step, node_, places);
    if (node_.flag("names_worker")) task.place = step.sample_ids().front() % workers_->size();
    task.done = [this, step, done = std::move(done)](const WorkerPool::Answer& answer) {
      note_work(step, answer);
      const std::shared_ptr<StageWork>& work = step.work();
      work->outputs = {batch_of(answer, work->step->sample_ids.size())};
      work->step->bytes_allocated += answer.parcel.used_bytes;
      done();
    };
    workers_->submit(std::move(task));
  }

 private:
  Batch batch_of(const WorkerPool::Answer& answer, std::size_t size) const {
    Sample blank;
    if (const std::optional<Fault>& fault = answer.parcel.fault) {
      blank.gap = std::make_shared<const SampleGap>(
          SampleGap{SampleGap::kind_for(fault->owner), node_.vertex.name + ": " + fault->text});
    }
    Batch batch{node_.outputs[0], std::vector(size, blank)};
    if (!blank.gap)
      batch.samples[0].tensor = {DType::uint8, {answer.parcel.used_bytes}, answer.memory};
    return batch;
  }
};

std::vector<TensorSpec> infer_function(const BoundNode& node) {
  return declared_specs(node, node.integer("num_outputs"));
}

std::vector<TensorSpec> infer_external(const BoundNode& node) {
  if (node.flag("random_shuffle") && !node.has("count"))
    throw GraphError("'random_shuffle' needs 'count'");
  return infer_function(node);
}

// Checkpoints ignore these, as they do the paths of a dataset.
std::vector<ArgumentSpec> node_arguments() {
  return {arg::text(kProgramArgument,
                    "For a node: a pickle that names what to run. The Python package sets it.")
              .location(),
          arg::integer("workers", "For a node: the most processes to run it in.", limits::kThreads)
              .within(1, limits::kThreads)
              .location()};
}

std::vector<ArgumentSpec> function_arguments(double least_outputs) {
  std::vector<ArgumentSpec> arguments = declared_spec_arguments();
  std::ranges::copy(node_arguments(), std::back_inserter(arguments));
  arguments.push_back(arg::integer("num_outputs",
                                   "If there are several, they are `output0`, `output1` and so on.",
                                   1)
                          .within(least_outputs, kMostTensors));
  return arguments;
}

}  // namespace

void add_callback_operators(Registry& registry) {
  std::vector<ArgumentSpec> external_arguments = function_arguments(1);
  external_arguments.push_back(count_argument("The number of samples in an epoch."));
  external_arguments.push_back(shuffle_argument());
  registry.add<External>({
      .name = "external_source",
      .doc = "Samples from a function of the embedding program. With a count, the function is "
             "called for any sample, from any thread or worker process. Without, it is a stream: "
             "called for every "
             "sample in order, on every rank and on "
             "a thread of its own, until it returns nothing.",
      .outputs_argument = "num_outputs",
      .arguments = external_arguments,
      .role = Role::external_source,
      .reach = Reach::consumer,
      .needs_whole_steps = true,
      .no_merge = true,
      .infer = infer_external,
  });
  registry.add<Function>({
      .name = "python_function",
      .doc = "Calls a function of the embedding program on each sample, from any thread or worker "
             "process. Unless "
             "declared, an output has the dtype, rank and layout of the input in its place. A mask "
             "stays one, and so does data with a row per object.",
      .max_inputs = kMostTensors,
      .outputs_argument = "num_outputs",
      .arguments = function_arguments(0),
      .role = Role::callback,
      .reach = Reach::consumer,
      .random = true,
      .no_prune = true,
      .no_merge = true,
      .treatment = Treatment::states,
      .infer = infer_function,
  });
  std::vector<ArgumentSpec> step_arguments = node_arguments();
  step_arguments.push_back(
      arg::flag("names_worker", "Sends a step to the worker whose number is its first sample id."));
  registry.add<PythonStep>({
      .name = "python_step",
      .doc = "Has a worker process of `headrace.torch.DataLoader` make one value of a whole step, "
             "bad samples included. The first sample of the output holds its bytes.",
      .min_inputs = 1,
      .max_inputs = kMostTensors,
      .arguments = step_arguments,
      .role = Role::callback,
      .reach = Reach::consumer,
      .needs_whole_steps = true,
      .no_merge = true,
      .mixes_batch = true,
      .treatment = Treatment::states,
      .infer =
          [](const BoundNode&) {
            return std::vector<TensorSpec>{{DType::uint8, {kVaries}}};
          },
  });
}

}  // namespace headrace
