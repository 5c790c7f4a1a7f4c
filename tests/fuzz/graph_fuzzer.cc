// The input is a serialized graph without its envelope, whose checksum would stop every mutation.

#include "graph/graph_envelope.h"
#include "graph/passes/subgraph.h"
#include "graph/plan.h"
#include "graph/serialize.h"
#include "operators/registry.h"

using namespace headrace;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Registry registry = Registry::builtin();
  try {
    Graph graph = deserialize(kGraphEnvelope.wrap({reinterpret_cast<const char*>(data), size}));
    // A node does all this with a client's graph before it runs it.
    make_plan(graph, registry.schemas(), {.distribute = true});
    move_outputs_to_cpu(graph, registry.schemas());
    make_plan(graph, registry.schemas(), {.has_gpu = true});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
