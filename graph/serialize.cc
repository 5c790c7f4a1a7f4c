#include "graph/serialize.h"

#include "core/binary/capnp_message.h"
#include "graph/formats.capnp.h"
#include "graph/graph_envelope.h"

namespace headrace {
namespace {

void write(const Value& value, stored::Value::Builder out);
void write(Port port, stored::Port::Builder out);
void write(const Vertex& vertex, stored::Vertex::Builder out);

void write(const std::pair<const std::string, Value>& argument, stored::NamedValue::Builder out) {
  out.setName(argument.first);
  write(argument.second, out.initValue());
}

// For both an argument input and a graph output.
template <typename Named>
void write(const Named& named, stored::NamedPort::Builder out) {
  const auto& [name, port] = named;
  out.setName(name);
  write(port, out.initPort());
}

template <typename Items, typename List>
void write_all(const Items& items, List out) {
  unsigned index = 0;
  for (const auto& item : items) write(item, out[index++]);
}

void write(const Value& value, stored::Value::Builder out) {
  if (value.holds<bool>()) out.setFlag(value.get<bool>());
  if (value.holds<std::int64_t>()) out.setInteger(value.get<std::int64_t>());
  if (value.holds<double>()) out.setReal(value.get<double>());
  if (value.holds<std::string>()) out.setText(as_data(value.get<std::string>()));
  if (value.holds<Value::List>()) {
    write_all(value.get<Value::List>(), out.initList(value.get<Value::List>().size()));
  }
}

void write(Port port, stored::Port::Builder out) {
  out.setVertex(port.vertex);
  out.setOutput(port.output);
}

void write(const Vertex& vertex, stored::Vertex::Builder out) {
  out.setName(vertex.name);
  out.setOp(vertex.op);
  out.setFile(as_data(vertex.where.file));
  out.setLine(vertex.where.line);
  out.setDevice(static_cast<stored::Device>(vertex.device));
  write_all(vertex.inputs, out.initInputs(vertex.inputs.size()));
  write_all(vertex.arguments, out.initArguments(vertex.arguments.size()));
  write_all(vertex.argument_inputs, out.initArgumentInputs(vertex.argument_inputs.size()));
  out.setRelation(vertex.relation);
  out.setRandomName(vertex.random_name);
  if (vertex.scope) write(*vertex.scope, out.initScope());
  if (vertex.decision) write(*vertex.decision, out.initDecision());
  if (!vertex.place.empty()) out.setPlace(as_data(vertex.place));
  out.setPreserve(vertex.preserve);
  out.setMergeable(vertex.mergeable);
}

Value read(stored::Value::Reader in) {
  switch (in.which()) {
    case stored::Value::NONE:
      return {};
    case stored::Value::FLAG:
      return in.getFlag();
    case stored::Value::INTEGER:
      return in.getInteger();
    case stored::Value::REAL:
      return in.getReal();
    case stored::Value::TEXT:
      return to_string(in.getText());
    case stored::Value::LIST: {
      Value::List items;
      for (const auto item : in.getList()) items.push_back(read(item));
      return items;
    }
  }
  throw Error("a value is of an unknown kind");
}

Port read(stored::Port::Reader in) { return {in.getVertex(), in.getOutput()}; }

Vertex read(stored::Vertex::Reader in) {
  if (in.getDevice() > stored::Device::AUTOMATIC) throw Error("a device is of an unknown kind");
  Vertex vertex{.name = to_string(in.getName()),
                .op = to_string(in.getOp()),
                .where = {to_string(in.getFile()), in.getLine()},
                .device = static_cast<Device>(in.getDevice()),
                .relation = in.getRelation(),
                .random_name = to_string(in.getRandomName()),
                .place = to_string(in.getPlace()),
                .preserve = in.getPreserve(),
                .mergeable = in.getMergeable()};
  for (const auto port : in.getInputs()) vertex.inputs.push_back(read(port));
  for (const auto item : in.getArguments())
    vertex.arguments[to_string(item.getName())] = read(item.getValue());
  for (const auto item : in.getArgumentInputs()) {
    vertex.argument_inputs[to_string(item.getName())] = read(item.getPort());
  }
  if (in.hasScope()) vertex.scope = read(in.getScope());
  if (in.hasDecision()) vertex.decision = read(in.getDecision());
  return vertex;
}

Graph read(stored::Graph::Reader in) {
  if (in.getVertices().size() > limits::kVertices)
    throw Error("it has more operators than the limit");
  Graph graph{.batch_size = in.getBatchSize(), .seed = in.getSeed()};
  for (const auto vertex : in.getVertices()) graph.vertices.push_back(read(vertex));
  for (const auto item : in.getOutputs())
    graph.outputs.push_back({to_string(item.getName()), read(item.getPort())});
  return graph;
}

}  // namespace

std::string serialize(const Graph& graph) {
  return write_message<stored::Graph>(kGraphEnvelope, [&](stored::Graph::Builder out) {
    write_all(graph.vertices, out.initVertices(graph.vertices.size()));
    write_all(graph.outputs, out.initOutputs(graph.outputs.size()));
    out.setBatchSize(graph.batch_size);
    out.setSeed(graph.seed);
  });
}

bool is_serialized_graph(std::string_view bytes) { return kGraphEnvelope.matches(bytes); }

Graph deserialize(std::string_view bytes) {
  return blaming("cannot read the graph", [&] {
    return read_message<stored::Graph>(kGraphEnvelope, bytes, [](auto in) { return read(in); });
  });
}

}  // namespace headrace
