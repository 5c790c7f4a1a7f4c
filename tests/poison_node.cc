// A node whose `delay` operator crashes the process on sample 13. Usage: KEY_FILE DATA_ROOT.

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "actors/cluster_node.h"

namespace {

using namespace headrace;

class Poison final : public Operator {
 public:
  void run(SampleContext& sample) const override {
    if (sample.sample_id() == 13) std::raise(SIGKILL);
    sample.allocate_output(0, {0});
  }
};

Registry poisoned_registry() {
  const Registry builtin = Registry::builtin();
  Registry registry;
  for (const std::string name : {"readers.file", "delay"}) {
    Schema schema = *builtin.schemas().at(name);
    schema.random = false;  // It has its `seed` already.
    registry.add(schema, [builtin, name](const BoundNode& node, const Resources& resources) {
      return name == "delay" ? std::make_unique<Poison>() : builtin.create(node, resources);
    });
  }
  return registry;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) return 2;
  NodeOptions options;
  options.listen.port = 0;
  options.key_file = arguments[1];
  options.data_roots = {arguments[2]};
  const ClusterNode node(options, poisoned_registry());
  fmt::print("listening on {}\n", node.address().text());
  std::fflush(stdout);
  pause();
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
