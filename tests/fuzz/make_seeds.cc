// Writes valid inputs for the fuzzers to start from. Usage: SOURCE_FOLDER CORPUS_FOLDER.

#include "core/file.h"
#include "graph/graph_envelope.h"
#include "graph/passes/partition.h"
#include "graph/pipeline_file.h"
#include "graph/serialize.h"
#include "net/wire/frame.h"
#include "operators/registry.h"
#include "tests/support/random_jpeg.h"

namespace {

using namespace headrace;
namespace fs = std::filesystem;

void add_seed(const fs::path& folder, std::string_view bytes) {
  static int count = 0;
  fs::create_directories(folder);
  write_file(folder / ("seed-" + std::to_string(count++)), bytes);
}

void add_graphs(const fs::path& source, const fs::path& folder) {
  const SchemaSet schemas = Registry::builtin().schemas();
  add_seed(folder,
           kGraphEnvelope.unwrap(read_file(source / "tests/fixtures/graph-v1.bin", 1 << 20)));
  for (const fs::directory_entry& entry : fs::directory_iterator(source / "examples")) {
    if (entry.path().extension() != ".yaml") continue;
    Settings settings{{"data", "x"}};
    if (entry.path().stem() == "shrink") settings["out"] = "y";
    Graph graph = load_pipeline(entry.path(), schemas, settings);
    add_seed(folder, kGraphEnvelope.unwrap(serialize(graph)));
    if (entry.path().stem() != "train") continue;
    distribute(graph, schemas);
    add_seed(folder, kGraphEnvelope.unwrap(serialize(graph)));
  }
}

void add_frames(const fs::path& folder) {
  using namespace net;
  const Batch batch{{DType::int16, {kVaries, 2}, "AB"},
                    {{Tensor::zeros(DType::int16, {3, 2}), std::make_shared<std::string>("file")},
                     {.gap = std::make_shared<SampleGap>()}}};
  const Batch flags{{DType::boolean}, {{Tensor::zeros(DType::boolean, {})}}};
  for (const Body& body : std::vector<Body>{
           Ping{}, Hello{1, 2, 3, {"label"}}, Refusal{}, RegisterGraph{"graph", true, {"a:1"}},
           Registered{1, Dataset{.size = 9, .class_names = {"cat"}}}, Started{"file"},
           Run{1, 2, 3, {4, 5}, {{"feed", batch}}, {"fetch"}},
           Result{1,
                  {{"a", batch}, {"b", flags}},
                  1,
                  1,
                  0,
                  Profile{.operators = {{.nodes = {{"node"}}}}},
                  {{"node", "track"}}},
           Status{.jobs = {{"id"}}}, Submit{"name", "graph"}, CancelJob{"id"}}) {
    std::string bytes;
    for (const Tensor& piece : encode({1, body})) bytes += piece.chars();
    add_seed(folder, bytes);
  }
}

void add_jpegs(const fs::path& folder) {
  for (int seed = 0; seed < 200; ++seed) {
    RandomStream random({}, 0, seed);
    add_seed(folder, test::random_jpeg(random));
  }
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) return 2;
  add_graphs(arguments[1], fs::path(arguments[2]) / "graph");
  add_frames(fs::path(arguments[2]) / "frame");
  add_jpegs(fs::path(arguments[2]) / "jpeg");
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
