#include "actors/cluster_node.h"

#include <fmt/format.h>
#include <malloc.h>

#include <future>
#include <random>

#include "actors/node/node_last_words.h"
#include "actors/node/node_session.h"
#include "core/system/log.h"
#include "core/system/machine.h"
#include "core/version.h"
#include "graph/passes/sites.h"
#include "operators/provenance.h"

namespace headrace {
namespace {

using namespace std::chrono_literals;
using Clock = net::EventLoop::Clock;

constexpr auto kTick = 100ms;
constexpr auto kClientSilenceLimit = 10s;
constexpr auto kDrainLimit = 20s;
constexpr auto kRateSpan = 1s;
constexpr auto kRefusalLogInterval = 1s;

std::shared_ptr<gpu::Accelerator> find_gpu(const NodeOptions& options) {
  try {
    return options.accelerator ? options.accelerator : gpu::open_cuda(options.gpu_index);
  } catch (const Error&) {
    if (options.gpu_index != 0) throw;
    return nullptr;
  }
}

}  // namespace

struct ClusterNode::State {
  // In this order: nothing runs on the loop, then its sockets go, then the graphs and jobs.
  ~State() {
    node.loop.stop();
    for (auto& [id, session] : std::exchange(sessions, {})) session.reset();
  }

  template <typename Action>
  auto on_loop(Action action) {
    std::packaged_task<decltype(action())()> task(std::move(action));
    auto result = task.get_future();
    node.loop.post([moved = std::make_shared<decltype(task)>(std::move(task))] { (*moved)(); });
    return result.get();
  }

  // Strangers must not crowd out members: at the limit, the oldest unfinished handshake makes way.
  bool make_room() {
    const auto is_stranger = [](const auto& entry) {
      return !entry.second->channel().is_authenticated();
    };
    if (std::ranges::count_if(sessions, is_stranger) >= limits::kHandshakesPerNode) {
      std::ranges::find_if(sessions, is_stranger)
          ->second->channel()
          .close({net::Closure::Kind::silent, "too many handshakes are open"});
    }
    return std::ssize(sessions) < limits::kConnectionsPerNode;
  }

  void accept(std::unique_ptr<net::Socket> socket) {
    if (!make_room()) return note_refusal(socket->peer(), "the node has its limit of connections");
    const auto channel = std::make_shared<net::Channel>(node.loop, std::move(socket), key, true,
                                                        node.runtime->buffers, kClientSilenceLimit);
    const std::uint64_t id = next_session++;
    sessions[id] = std::make_shared<NodeSession>(node, channel);
    channel->start({[this, id](net::Message message) {
                      std::shared_ptr(sessions.at(id))->receive(std::move(message));
                    },
                    [this, id](const net::Closure& closure) {
                      const auto entry = sessions.extract(id);
                      if (entry && !entry.mapped()->channel().is_authenticated())
                        note_refusal(entry.mapped()->channel().peer(), closure.reason);
                    }});
    channel->send({0, node.hello});
  }

  void note_refusal(const std::string& peer, const std::string& reason) {
    ++refused_connections;
    if (Clock::now() - last_refusal_logged < kRefusalLogInterval) return;
    last_refusal_logged = Clock::now();
    log_warning(fmt::format("turned away {}: {}", peer, reason));
  }

  void tick() {
    if (const auto crash = crash_in_progress()) {
      // A client that came back would see the same crash again, on another step.
      node.is_draining = true;
      node.loop.stop_listening();
      for (const auto& [id, session] : sessions) {
        const bool is_anothers = crash->step != nullptr && !session->holds(crash->step);
        session->channel().send({0, net::Crashing{crash->signal, is_anothers}});
      }
    }
    for (const auto& [id, session] : std::map(sessions)) session->channel().tick();
    const std::chrono::duration<double> elapsed = Clock::now() - rate_since;
    if (elapsed < kRateSpan) return;
    samples_per_second = static_cast<double>(node.samples_total -
                                             std::exchange(samples_before, node.samples_total)) /
                         elapsed.count();
    rate_since = Clock::now();
    if (node.graphs == 0 && node.runtime->buffers.stats().bytes_idle > 0) {
      node.runtime->buffers.free_idle();
      malloc_trim(0);
    }
  }

  net::Status status() const {
    return {node.graphs,
            node.steps_held,
            node.samples_total,
            samples_per_second,
            node.runtime->buffers.stats().bytes_in_use,
            refused_connections,
            node.is_draining,
            node.jobs.list(),
            std::chrono::duration<double>(node.runtime->compute.busy_time()).count()};
  }

  NodeServices node;
  net::ClusterKey key;
  net::Address address;
  std::map<std::uint64_t, std::shared_ptr<NodeSession>> sessions;
  std::uint64_t next_session = 0;
  std::int64_t refused_connections = 0;
  Clock::time_point last_refusal_logged;
  Clock::time_point rate_since = Clock::now();
  std::int64_t samples_before = 0;
  double samples_per_second = 0;
};

ClusterNode::ClusterNode(NodeOptions options, Registry registry)
    : state_(std::make_unique<State>()) {
  NodeServices& node = state_->node;
  RunOptions& job = node.job_options;
  job.threads = options.threads;
  job.memory_budget_bytes = options.memory_budget_bytes;
  check_options(job);
  if (std::ranges::count(options.labels, kLocalSite) > 0)
    throw GraphError("'local' means the consumer, and cannot be a node's label");
  const int threads = thread_count(job);
  state_->key = net::ClusterKey::load_or_create(options.key_file);
  job.memory_budget_bytes.reset();  // That is for the graphs that it serves.
  job.cluster.key = state_->key;
  job.resources.files = FileAccess(options.data_roots, options.output_root);
  job.resources.python = options.python;
  job.resources.python.most_workers = threads;
  if (!options.python.modules.empty()) options.labels.emplace_back(kPythonLabel);
  job.accelerator = find_gpu(options);
  node.runtime = std::make_unique<Runtime>(threads, options.memory_budget_bytes, options.cache);
  job.cache = options.cache;
  node.registry = std::move(registry);
  node.budget_bytes = options.memory_budget_bytes.value_or(
      std::min(std::max(std::int64_t{512} << 20, threads * (std::int64_t{64} << 20)),
               available_memory_bytes() / 2));
  if (job.accelerator) options.labels.emplace_back(kGpuLabel);
  std::random_device random;
  node.hello = {std::uint64_t{random()} << 32 | random() | 1,
                threads,
                job.accelerator ? 1 : 0,
                options.labels,
                kVersion,
                library_versions(),
                c_library_version()};
  if (options.reports_crashes) linger_on_crash();
  node.status = [state = state_.get()] { return state->status(); };
  state_->address = state_->on_loop([&, state = state_.get()] {
    node.loop.every(kTick, [state] { state->tick(); });
    return node.loop.listen(options.listen, [state](std::unique_ptr<net::Socket> socket) {
      state->accept(std::move(socket));
    });
  });
}

ClusterNode::~ClusterNode() = default;

const net::Address& ClusterNode::address() const { return state_->address; }
const net::Hello& ClusterNode::hello() const { return state_->node.hello; }

net::Status ClusterNode::status() const {
  return state_->on_loop([this] { return state_->status(); });
}

void ClusterNode::drain() {
  State& state = *state_;
  state.on_loop([&] {
    state.node.is_draining = true;
    state.node.loop.stop_listening();
    state.node.jobs.cancel_all();
    for (const auto& [id, session] : state.sessions) session->channel().send({0, net::Draining{}});
  });
  // A client hangs up when it has its results. One that does not is left a moment to read them.
  const auto wait_for = [&](auto limit, const auto& condition) {
    const auto end = Clock::now() + limit;
    while (Clock::now() < end && !state.on_loop(condition)) std::this_thread::sleep_for(10ms);
  };
  wait_for(kDrainLimit, [&] { return state.node.steps_held == 0; });
  wait_for(1s, [&] { return state.sessions.empty(); });
}

}  // namespace headrace
