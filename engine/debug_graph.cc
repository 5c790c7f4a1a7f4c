#include "engine/debug_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "engine/debug/debug_run.h"
#include "gpu/consumer_stream.h"
#include "graph/build/constant.h"
#include "graph/build/validate.h"
#include "graph/passes/devices.h"
#include "graph/passes/line_up.h"
#include "graph/passes/own_outputs.h"
#include "graph/passes/subgraph.h"

namespace headrace {
namespace {

bool is_end(const Sample& sample) {
  return sample.gap && sample.gap->kind == SampleGap::Kind::end_of_stream;
}

}  // namespace

DebugGraph::DebugGraph(DebugRun& run, const SharedStep& step)
    : GraphBuilder(run.setup().registry.schemas(), this),
      run_(run),
      step_(step ? step : run.first_step(nullptr)),
      awaits_reader_(!step),
      placer_(std::make_unique<DevicePlacer>(run.setup().registry.schemas())) {
  // Later steps would only repeat the warnings of the first.
  if (step) on_warning([](std::string_view) {});
}

Resources& DebugGraph::resources() { return run_.setup().options.resources; }

DebugGraph::~DebugGraph() = default;

Batch DebugGraph::data(const Edge& edge) {
  notify();
  Batch batch = *batch_at(placer_->new_port(single_port(own(edge))));
  std::erase_if(batch.samples,
                [](const Sample& sample) { return sample.is_absent() || is_end(sample); });
  if (batch.spec.device == Device::cpu) return batch;
  const std::shared_ptr<gpu::Context>& gpu = run_.setup().gpu;
  const gpu::ConsumerStream stream(gpu, gpu->accelerator->create_stream());
  for (Sample& sample : batch.samples) {
    if (!sample.gap) sample = stream.download({batch.spec, {sample}}).samples.front();
  }
  batch.spec.device = Device::cpu;
  return batch;
}

Edge DebugGraph::batch(const std::vector<Tensor>& samples, const std::string& layout,
                       const SourceLocation& where) {
  if (samples.empty())
    throw GraphError(to_string(where) + ": a batch needs at least one sample, to tell its dtype");
  const int rank = samples.front().shape().rank();
  Vertex vertex{
      .name = automatic_name(kFeedOp),
      .op = kFeedOp,
      .where = where,
      .arguments = {
          {"dtype", name_of(samples.front().dtype())}, {"ndim", rank}, {"layout", layout}}};
  const auto given = std::make_shared<Batch>();
  given->spec = {samples.front().dtype(), Shape(std::vector(rank, kVaries)), layout};
  given->samples.resize(step_->sample_ids.size());
  const std::optional<Port> branch = scope();
  notify();
  std::size_t wanted = 0;
  for (std::size_t index = 0; index < given->size(); ++index) {
    const auto ends_here = [&](const std::vector<SharedBatch>& value) {
      return is_end(value.front()->samples[index]);
    };
    Sample& sample = given->samples[index];
    if (std::ranges::any_of(values_, ends_here) ||
        (branch && batch_at(placer_->new_port(*branch))->samples[index].is_absent())) {
      sample.gap = SampleGap::absent();
    } else {
      sample.tensor = samples[wanted++ % samples.size()];
    }
  }
  if (!fits(*given, given->spec))
    throw GraphError(to_string(where) + ": the samples of a batch must agree in dtype and rank");
  if (wanted != samples.size()) {
    const std::string& reason = misfits_[vertex.name] = fmt::format(
        "has {} samples, but this {} has {}", samples.size(), branch ? "branch" : "step", wanted);
    const auto gap = std::make_shared<const SampleGap>(
        SampleGap{.message = fmt::format("{}: the batch {}", to_string(where), reason)});
    for (Sample& sample : given->samples) sample.gap = gap;
  }
  given_[vertex.name] = given;
  Edge edge = append_source(std::move(vertex));
  notify();
  return edge;
}

OperandRecord DebugGraph::describe(const Operand& operand, const std::string& role,
                                   bool is_argument) const {
  if (const auto* edge = std::get_if<Edge>(&operand.content)) {
    OperandRecord record{edge->is_sets() ? fmt::format("a set of {} inputs", edge->set_count())
                                         : "a batch"};
    for (const Edge::Source& source : own(*edge).sources()) {
      if (const auto misfit = misfits_.find(graph().vertices[source.port.vertex].name);
          misfit != misfits_.end())
        throw GraphError(fmt::format("{} {}", role, misfit->second));
      TensorSpec& spec = record.specs.emplace_back(batch_at(placer_->new_port(source.port))->spec);
      spec.device = source.moved_to.value_or(spec.device);
    }
    return record;
  }
  if (const auto* per_set = std::get_if<PerSet>(&operand.content))
    return {.kind = "a value per set", .value = to_string(Value(per_set->values))};
  const auto* value = std::get_if<Value>(&operand.content);
  if (value != nullptr && is_argument) return {.kind = "a fixed value", .value = to_string(*value)};
  const Tensor tensor =
      value != nullptr ? literal_tensor(*value) : std::get<Tensor>(operand.content);
  return {"a constant", {{tensor.dtype(), tensor.shape()}}};
}

void DebugGraph::calling(const Vertex& subject, const std::vector<Operand>& inputs,
                         const std::vector<Keyword>& keywords) {
  notify();
  blaming(subject.describe(), [&] {
    CallRecord call{subject.op, subject.where};
    for (const Operand& input : inputs)
      call.inputs.push_back(describe(input, fmt::format("input {}", call.inputs.size()), false));
    for (const auto& [name, operand] : keywords)
      call.keywords[name] = describe(operand, fmt::format("argument '{}'", name), true);
    run_.check_call(call_count_, std::move(call));
  });
  ++call_count_;
}

void DebugGraph::grew(const Graph& graph) {
  if (ended_) throw Error(ended_->message);
  while (placer_->added_count() < graph.vertices.size()) {
    const Vertex& vertex = graph.vertices[placer_->added_count()];
    placer_->add(vertex, run_.has_gpu_for(vertex));
  }
  while (values_.size() < placer_->vertices().size()) {
    const std::size_t index = values_.size();
    const Vertex& vertex = placer_->vertices()[index];
    bound_.resize(index);
    bound_.push_back(bind(vertex));
    line_up_so_far();
    if (awaits_reader_) follow_reader(index);
    run_vertex(index);
  }
}

BoundNode DebugGraph::bind(const Vertex& vertex) const {
  Graph graph{.batch_size = run_.setup().batch_size, .seed = run_.setup().seed};
  std::ranges::copy_if(placer_->vertices(), std::back_inserter(graph.vertices),
                       [&](const Vertex& other) { return other.relation == vertex.relation; });
  return blaming(vertex.describe(), [&] {
    return bind_vertex(vertex, graph, run_.setup().registry.schemas(), bound_);
  });
}

void DebugGraph::line_up_so_far() {
  BoundNode& last = bound_.back();
  // Lining up changes a reader's arguments, and a changed reader is made anew and lists its dataset
  // again. To avoid that in every step, it starts with the arguments from the job's plan.
  const bool runs_graph = last.role() == Role::remote_part;
  if ((last.schema->annotates || runs_graph) && last.inputs.empty() && run_.job()) {
    for (const BoundNode& planned : run_.job()->plan().vertices) {
      if (planned.vertex.name == last.vertex.name) last.vertex.arguments = planned.vertex.arguments;
    }
  }
  if (!last.schema->turns_upright && !last.schema->annotates && !runs_graph) return;
  const std::map<int, Vertex> changes = line_up_changes(bound_, run_.setup().registry.schemas());
  if (changes.empty()) return;
  for (const auto& [index, vertex] : changes) bound_[index] = bind(vertex);
  for (std::size_t index = changes.begin()->first; index < values_.size(); ++index)
    run_vertex(index);
}

SharedBatch DebugGraph::copy_of(Port placed, std::size_t output) const {
  const Vertex copy =
      copy_for_output(graph().outputs[output].name, bound_[placed.vertex].vertex, placed);
  return run_.stage(values_.size() + output, bind(copy)).run(step_, {batch_at(placed)}).front();
}

// The first reader with a size decides which samples the first step has. The vertices before it
// were computed for a guess at those samples, so they are run again.
void DebugGraph::follow_reader(std::size_t index) {
  const StageRunner& reader = run_.stage(index, bound_[index]).runner();
  if (reader.dataset() == nullptr || reader.is_stream()) return;
  awaits_reader_ = false;
  step_ = run_.first_step(&reader);
  for (std::size_t earlier = 0; earlier < index; ++earlier) run_vertex(earlier);
}

void DebugGraph::run_vertex(std::size_t index) {
  const Vertex& vertex = bound_[index].vertex;
  const EagerStage& stage = run_.stage(index, bound_[index]);
  std::vector<SharedBatch> value;
  if (const auto given = given_.find(vertex.name); given != given_.end()) {
    value = {given->second};
  } else if (index < values_.size() && stage.runner().is_stream()) {
    value = values_[index];  // A streaming source cannot be asked twice.
  } else {
    for (const Port port : vertex.sources()) value.push_back(batch_at(port));
    value = stage.run(step_, value);
  }
  // A batch that was kept from the guess at the first step may be longer than the real step.
  for (SharedBatch& batch : value) {
    if (batch->size() <= step_->sample_ids.size()) continue;
    const auto shorter = std::make_shared<Batch>(*batch);
    shorter->samples.resize(step_->sample_ids.size());
    batch = shorter;
  }
  values_.resize(std::max(values_.size(), index + 1));
  values_[index] = value;
  if (!stage.runner().is_stream() || !is_end(value.front()->samples.front())) return;
  ended_ = value.front()->samples.front().gap;
  // Unwind out of the user's function, which expects samples. DebugRun::run_pass catches this.
  throw Error(ended_->message);
}

std::vector<SharedBatch> DebugGraph::results_for(const Plan& plan) const {
  const auto blank = [&](const std::shared_ptr<const SampleGap>& gap) {
    auto batch = std::make_shared<Batch>();
    batch->samples.assign(step_->sample_ids.size(), {.gap = gap});
    return SharedBatch(batch);
  };
  if (ended_) return std::vector(plan.results.size(), blank(ended_));
  const std::vector<GraphOutput>& outputs = graph().outputs;
  if (!std::ranges::equal(outputs, plan.outputs, {}, &GraphOutput::name, &GraphOutput::name))
    throw GraphError("the outputs are not those of the first step");
  std::vector<Port> ports;
  std::vector<SharedBatch> results;
  results.reserve(plan.results.size());
  for (const GraphOutput& output : outputs)
    results.push_back(batch_at(ports.emplace_back(placer_->new_port(output.port))));
  for (const std::size_t output : outputs_to_copy(bound_, ports))
    results[output] = copy_of(ports[output], output);
  for (const Port port : std::span(plan.results).subspan(outputs.size())) {
    const BoundNode& source = plan.vertices[port.vertex];
    const auto found = std::ranges::find(placer_->vertices(), source.vertex.name, &Vertex::name);
    if (found != placer_->vertices().end()) {
      results.push_back(values_[found - placer_->vertices().begin()].front());
    } else if (source.schema->writes_shards) {
      throw GraphError(source.vertex.describe() + ": a writer must be called in every step");
    } else {
      results.push_back(blank(nullptr));
    }
  }
  return results;
}

}  // namespace headrace
