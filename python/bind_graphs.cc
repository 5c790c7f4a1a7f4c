#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>

#include <algorithm>

#include "engine/job/order_seed.h"
#include "graph/passes/sites.h"
#include "graph/pipeline_file.h"
#include "graph/serialize.h"
#include "python/bindings.h"

namespace headrace::python {
namespace {

using Place = std::pair<std::string, int>;
using Named = std::vector<std::pair<std::string, Operand>>;

SourceLocation location_of(const Place& place) { return {place.first, place.second}; }

std::vector<Keyword> keywords_of(const Named& named) {
  std::vector<Keyword> keywords;
  keywords.reserve(named.size());
  for (const auto& [name, operand] : named) keywords.push_back({name, operand});
  return keywords;
}

std::vector<Edge> edges_of(const Call& call) {
  std::vector<Edge> edges(call.size());
  for (std::size_t index = 0; index < edges.size(); ++index) edges[index] = call[index];
  return edges;
}

Value value_of(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
  if (nb::isinstance<nb::float_>(object)) return nb::cast<double>(object);
  if (nb::isinstance<nb::int_>(object)) return nb::cast<std::int64_t>(object);
  if (nb::isinstance<nb::bytes>(object)) {
    const auto bytes = nb::borrow<nb::bytes>(object);
    return std::string(bytes.c_str(), bytes.size());
  }
  Value::List items;
  for (const nb::handle item : nb::cast<nb::list>(object)) items.push_back(value_of(item));
  return items;
}

void bind_operands(nb::module_& module) {
  nb::class_<Edge>(module, "Edge")
      .def_static("sets", &Edge::sets)
      .def_prop_ro("is_sets", &Edge::is_sets)
      .def_prop_ro("set_count", &Edge::set_count)
      .def("set", &Edge::set)
      .def("gpu", &Edge::gpu)
      .def("cpu", &Edge::cpu);
  nb::class_<Operand>(module, "Operand")
      .def(nb::init<Edge>())
      .def(nb::init<Tensor>())
      .def_static(
          "literal", [](nb::handle value) { return Operand(value_of(value)); }, nb::arg().none())
      .def_static("per_set", [](const nb::list& values) {
        return Operand(PerSet{value_of(values).get<Value::List>()});
      });
}

std::vector<Edge> add(const BuilderHandle& handle, const std::string& op,
                      const std::vector<Operand>& inputs, const Named& keywords,
                      const CallOptions& options, const Place& place) {
  GraphBuilder& graph = handle.graph();
  std::optional<WithoutGil> unlocked;
  // In debug mode the operator runs. In any mode, a reader may ask a server about its columns.
  if (!handle.owned || op.starts_with("readers.")) unlocked.emplace();
  return edges_of(graph.add(op, inputs, keywords_of(keywords), options, location_of(place)));
}

std::vector<Edge> cond(const BuilderHandle& handle, const Operand& predicate,
                       const std::function<void()>& then, const std::function<void()>& otherwise,
                       const std::function<std::pair<Named, Named>()>& results,
                       const Place& place) {
  const auto both = [&] {
    const auto [if_true, if_false] = results();
    return std::array{keywords_of(if_true), keywords_of(if_false)};
  };
  return edges_of(
      handle.graph().cond_late(predicate, then, otherwise, both, "", location_of(place)));
}

// Lets the Python operator `name` run on nodes.
Graph with_program(Graph graph, const std::string& name, const nb::bytes& program) {
  for (Vertex& vertex : graph.vertices) {
    if (vertex.random_name == name)
      vertex.arguments[kProgramArgument] = std::string(program.c_str(), program.size());
  }
  return graph;
}

// The names of the operators that run, and the spec of each output.
std::pair<std::vector<std::string>, std::vector<std::pair<std::string, TensorSpec>>> outline(
    const Graph& graph) {
  const Plan plan = make_plan(graph, registry().schemas(), {.optimize = false});
  std::vector<std::string> operators;
  operators.reserve(plan.vertices.size());
  for (const BoundNode& bound : plan.vertices) operators.push_back(bound.vertex.op);
  std::vector<std::pair<std::string, TensorSpec>> outputs;
  outputs.reserve(plan.outputs.size());
  for (const auto& [name, port] : plan.outputs) outputs.emplace_back(name, plan.spec_of(port));
  return {operators, outputs};
}

void bind_builder(nb::module_& module) {
  nb::enum_<Device>(module, "Device")
      .value("cpu", Device::cpu)
      .value("gpu", Device::gpu)
      .value("auto", Device::automatic);
  nb::class_<CallOptions>(module, "CallOptions")
      .def(nb::init<>())
      .def_rw("name", &CallOptions::name)
      .def_rw("device", &CallOptions::device)
      .def_rw("place", &CallOptions::place)
      .def_rw("preserve", &CallOptions::preserve);
  nb::class_<BuilderHandle>(module, "Builder")
      .def(nb::new_(
          [] { return BuilderHandle{std::make_shared<GraphBuilder>(registry().schemas())}; }))
      .def_prop_ro("is_debug", [](const BuilderHandle& handle) { return !handle.owned; })
      .def("silence",
           [](const BuilderHandle& handle) { handle.graph().on_warning([](std::string_view) {}); })
      .def_prop_ro("warnings",
                   [](const BuilderHandle& handle) { return handle.graph().warnings(); })
      .def("automatic_name",
           [](const BuilderHandle& handle, const std::string& op) {
             return handle.graph().automatic_name(op);
           })
      .def("spec_of", [](const BuilderHandle& handle,
                         const Edge& edge) { return handle.graph().spec_of(edge); })
      .def("add", &add)
      .def("cond", &cond)
      .def("compute",
           [](const BuilderHandle& handle, const std::string& formula,
              const std::vector<Operand>& operands, const Place& place) {
             return handle.graph().compute(formula, operands, {}, location_of(place));
           })
      .def("output",
           [](const BuilderHandle& handle, const std::string& name, const Operand& operand,
              const Place& place) { handle.graph().output(name, operand, location_of(place)); })
      .def("build", [](const BuilderHandle& handle) { return handle.graph().build(1); })
      .def("data", [](const BuilderHandle& handle,
                      const Edge& edge) { return HeldBatch{handle.debug_graph().data(edge)}; })
      .def("batch",
           [](const BuilderHandle& handle, const std::vector<Tensor>& samples,
              const std::string& layout, const Place& place) {
             return handle.debug_graph().batch(samples, layout, location_of(place));
           })
      .def("lend", [](const BuilderHandle& handle, const std::string& name, nb::callable function) {
        handle.debug_graph().resources().functions[name] = sample_function(std::move(function));
      });
}

}  // namespace

GraphBuilder& BuilderHandle::graph() const { return owned ? *owned : debug_graph(); }

DebugGraph& BuilderHandle::debug_graph() const {
  if (owned) throw GraphError("a node has data only in debug mode; give the pipeline debug=True");
  if (debug == nullptr) throw GraphError("the step of this node is over; keep its `data` instead");
  return *debug;
}

void bind_graphs(nb::module_& module) {
  nb::class_<TensorSpec>(module, "Spec")
      .def_prop_ro("dtype", [](const TensorSpec& spec) { return name_of(spec.dtype); })
      .def_prop_ro(
          "shape",
          [](const TensorSpec& spec) { return std::vector(spec.shape.begin(), spec.shape.end()); })
      .def_prop_ro("is_on_gpu", [](const TensorSpec& spec) { return spec.device == Device::gpu; })
      .def_ro("layout", &TensorSpec::layout)
      .def_prop_ro("meaning", [](const TensorSpec& spec) { return name_of(spec.meaning); })
      .def("__str__", [](const TensorSpec& spec) { return to_string(spec); });
  nb::class_<Graph>(module, "Graph")
      .def_static("deserialize",
                  [](const nb::bytes& bytes) {
                    return deserialize({bytes.c_str(), bytes.size()});
                  })
      .def("with_program", &with_program)
      .def("outline", &outline)
      .def_ro("batch_size", &Graph::batch_size)
      .def_ro("seed", &Graph::seed)
      .def_static(
          "load",
          [](const std::string& path, const std::map<std::string, std::string>& settings) {
            const WithoutGil unlocked;
            return load_pipeline(path, registry().schemas(), {settings.begin(), settings.end()});
          })
      .def("sized",
           [](Graph graph, std::int64_t batch_size, std::uint64_t seed) {
             graph.batch_size = batch_size;
             graph.seed = seed;
             return graph;
           })
      .def_prop_ro("may_use_gpu",
                   [](const Graph& graph) {
                     return std::ranges::any_of(graph.vertices, [](const Vertex& vertex) {
                       return vertex.device != Device::cpu;
                     });
                   })
      .def("order_seed",
           [](const Graph& graph) { return own_order_seed(graph, registry().schemas()); })
      .def("check", [](const Graph& graph) { make_plan(graph, registry().schemas()); })
      .def("serialize", [](const Graph& graph) {
        const std::string bytes = serialize(graph);
        return nb::bytes(bytes.data(), bytes.size());
      });
  bind_operands(module);
  bind_builder(module);
}

}  // namespace headrace::python
