// run_graph, and the operator that receives its feeds.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/system/text.h"
#include "graph/passes/subgraph.h"
#include "graph/serialize.h"
#include "operators/families.h"
#include "operators/general/declared_spec.h"
#include "operators/job_services.h"

namespace headrace {
namespace {

Graph with_fetches_only(const BoundNode& node, const SchemaSet& schemas) {
  Graph graph = fed_graph_of(node, schemas);
  const std::vector<std::string> fetches = node.list<std::string>("fetches");
  std::erase_if(graph.outputs, [&](const GraphOutput& output) {
    return std::ranges::count(fetches, output.name) == 0;
  });
  return graph;
}

class RunGraph final : public StepOperator, public Source {
 public:
  RunGraph(const BoundNode& node, const Resources& resources)
      : part_(resources.services->connect(
            {.subject = node.vertex.describe(),
             .graph = with_fetches_only(node, *resources.services->schemas),
             .feeds = node.list<std::string>("feeds"),
             .fetches = node.list<std::string>("fetches"),
             .fetch_specs = node.outputs,
             .labels = node.list<std::string>("labels"),
             .nodes = node.list<std::string>("nodes")})) {}

  void run_step(const StepContext& step, StepDone done) const override {
    part_->run(step.work(), std::move(done));
  }
  void stop() const override { part_->stop(); }
  RemotePart* as_remote_part() const override { return part_.get(); }
  const Source* as_source() const override { return part_->dataset() != nullptr ? this : nullptr; }
  const Dataset& dataset() const override { return *part_->dataset(); }

 private:
  std::unique_ptr<RemotePart> part_;
};

// This operator runs only when a GPU needs the data copied into pinned memory. Otherwise the
// stage's actor passes the fed batch on as it is.
class Feed final : public Operator {
 public:
  Feed(const BoundNode& /*node*/, const Resources& resources) {
    if (!resources.is_fed)
      throw GraphError("nothing feeds it; it belongs in the graph of a run_graph");
  }

  void run(SampleContext& sample) const override {
    std::ranges::copy(sample.fed().bytes(),
                      sample.allocate_output(0, sample.fed().shape()).mutable_bytes().begin());
  }
};

// Counts how many graphs within graphs this thread is planning, to keep a deeply nested one from
// overflowing the stack. An inner graph is only a serialized argument, so its depth is not known
// until it is planned.
class Nesting {
 public:
  Nesting() {
    if (depth() == limits::kParts)
      throw GraphError(
          fmt::format("graphs are nested deeper than the limit of {}", limits::kParts));
    ++depth();
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth(); }

 private:
  static int& depth() {
    thread_local int depth = 0;
    return depth;
  }
};

template <typename T>
const T& find_once(const char* kind, const std::string& name, const std::map<std::string, T>& known,
                   std::set<std::string>& seen) {
  if (!seen.insert(name).second)
    throw GraphError(fmt::format("{} '{}' is named twice", kind, name));
  const auto found = known.find(name);
  if (found != known.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(known.size());
  for (const auto& [other, value] : known) names.push_back(other);
  throw GraphError(fmt::format("its graph has no {} '{}'{}", kind, name, suggestion(name, names)));
}

std::vector<TensorSpec> infer_run_graph(const BoundNode& node) {
  const Nesting nesting;
  const Plan plan = make_plan(subgraph_of(node, *node.schemas), *node.schemas, {.optimize = false});
  std::map<std::string, TensorSpec> feeds;
  for (const BoundNode& inner : plan.vertices) {
    if (inner.role() == Role::feed) feeds[inner.vertex.name] = inner.outputs[0];
  }
  const std::vector<std::string> feed_names = node.list<std::string>("feeds");
  if (feed_names.size() != feeds.size() || node.inputs.size() != feeds.size()) {
    throw GraphError(fmt::format("its graph has {} feeds, but it names {} and has {} inputs",
                                 feeds.size(), feed_names.size(), node.inputs.size()));
  }
  std::set<std::string> seen;
  for (std::size_t index = 0; index < feed_names.size(); ++index) {
    const TensorSpec& declared = find_once("feed", feed_names[index], feeds, seen);
    const TensorSpec& given = node.inputs[index];
    if (given.dtype != declared.dtype || !declared.shape.admits(given.shape) ||
        (!declared.layout.empty() && given.layout != declared.layout)) {
      throw GraphError(fmt::format("feed '{}' must be {}, but its input is {}", feed_names[index],
                                   to_string(declared), to_string(given)));
    }
  }
  std::map<std::string, TensorSpec> fetches;
  for (const auto& [name, port] : plan.outputs) fetches[name] = plan.spec_of(port);
  seen.clear();
  std::vector<TensorSpec> outputs;
  for (const std::string& name : node.list<std::string>("fetches"))
    outputs.push_back(find_once("fetch", name, fetches, seen));
  if (outputs.empty()) throw GraphError("argument 'fetches' is empty");
  return outputs;
}

}  // namespace

void add_remote_operators(Registry& registry) {
  registry.add<RunGraph>({
      .name = kRunGraphOp,
      .doc = "Runs another graph on whichever node has room. Its inputs go to that graph's `feed` "
             "operators, and "
             "its outputs are the fetches. Inputs on a GPU are downloaded; outputs are on the CPU.",
      .max_inputs = 1000,
      .outputs_argument = "fetches",
      .arguments =
          {
              arg::text("graph",
                        "In a file, the path of a pipeline file, or `{file: PATH, set: {NAME: "
                        "VALUE}}`. In C++, `serialize(graph)`.")
                  .required(),
              arg::texts("feeds", "The `feed` that each input goes to."),
              arg::texts("fetches", "Outputs of the graph.").required(),
              arg::texts("labels", "Labels that a node must have.").location(),
              arg::texts("nodes", "Addresses to use in place of the job's.").location(),
          },
      .role = Role::remote_part,
      .downloads_inputs = true,
      .reach = Reach::consumer,
      .no_merge = true,
      .treatment = Treatment::states,
      .infer = infer_run_graph,
  });
  registry.add<Feed>({
      .name = kFeedOp,
      .doc = "An input of a graph that `run_graph` runs, known by the operator's name.",
      .arguments = declared_spec_arguments(),
      .role = Role::feed,
      .reach = Reach::consumer,
      .no_prune = true,
      .needs_whole_steps = true,
      .light = true,
      .infer = [](const BoundNode& node) { return declared_specs(node, 1); },
  });
}

}  // namespace headrace
