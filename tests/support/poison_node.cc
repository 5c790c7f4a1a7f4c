// A node whose `delay` operator crashes the process on sample 13, by raising a signal.
// Usage: KEY_FILE DATA_ROOT SIGNAL_NUMBER.

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "actors/cluster_node.h"

namespace {

using namespace headrace;

class Poison final : public Operator {
 public:
  explicit Poison(int signal) : signal_(signal) {}

  void run(SampleContext& sample) const override {
    if (sample.sample_id() == 13) std::raise(signal_);
    sample.allocate_output(0, {0});
  }

 private:
  int signal_;
};

Registry poisoned_registry(int signal) {
  Registry registry = Registry::builtin();
  registry.factory_of("delay") = [signal](const BoundNode&, const Resources&) {
    return std::make_unique<Poison>(signal);
  };
  return registry;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4) return 2;
  NodeOptions options;
  options.reports_crashes = true;
  options.listen.port = 0;
  options.key_file = arguments[1];
  options.data_roots = {arguments[2]};
  const ClusterNode node(options, poisoned_registry(std::stoi(arguments[3])));
  fmt::print("listening on {}\n", node.address().text());
  std::fflush(stdout);
  pause();
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
