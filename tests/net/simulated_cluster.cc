#include "tests/net/simulated_cluster.h"

#include <algorithm>

#include "actors/node/step_request.h"
#include "core/version.h"
#include "graph/serialize.h"
#include "operators/job_services.h"
#include "tests/net/threadless_step.h"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;
using Kind = net::Closure::Kind;

constexpr Time kTravelTime = 2ms;
constexpr Time kTick = 250ms;  // Slower than the real one, so that long outages cost less.
constexpr Time kNodeSilenceLimit = 3s;
constexpr Time kClientSilenceLimit = 10s;

}  // namespace

// Both ends of a connection.
class SimulatedCluster::Link final : public net::Link, public std::enable_shared_from_this<Link> {
 public:
  Link(SimulatedCluster& cluster, std::size_t node, Handlers handlers)
      : cluster_(&cluster),
        index_(node),
        handlers_(std::move(handlers)),
        last_heard_(cluster.clock_.now()) {}

  void open() {
    if (!node().is_up || node().is_draining)
      return tell([](Link& link) { link.close({Kind::silent, "Connection refused"}); });
    cluster_->on_node(index_, kTravelTime, [self = shared_from_this()] {
      const Node& node = self->node();
      const net::Hello hello{.instance = node.instance << 8 | self->index_,
                             .threads = 1,
                             .release = node.other_release.empty() ? kVersion : node.other_release,
                             .libraries = {node.other_library}};
      self->tell([hello](Link& link) { link.handlers_.greeted(hello); });
    });
  }

  void request(net::Body body, Time /*deadline*/, std::function<void(net::Body)> answer) override {
    const std::int64_t id = ++last_request_;
    const auto* run = std::get_if<net::Run>(&body);
    pending_[id] = {std::move(answer), run != nullptr ? run->step_id : INT64_MAX};
    cluster_->on_node(index_, kTravelTime, [self = shared_from_this(), id, body = std::move(body)] {
      if (const auto* graph = std::get_if<net::RegisterGraph>(&body)) return self->list(id, *graph);
      self->begin(id, std::get<net::Run>(body));
    });
  }

  void tick() override {
    const Time now = cluster_->clock_.now();
    if (cluster_->now_ >= node().frozen_until) last_heard_ = now;
    if (now - last_heard_ > kNodeSilenceLimit) close({Kind::silent, "it was silent"});
  }

  void close(const net::Closure& closure) override {
    if (std::exchange(is_closed_, true)) return;
    const auto self = shared_from_this();
    handlers_.closed(closure);
    for (const auto& [id, pending] : std::exchange(pending_, {}))
      pending.answer(net::refusal_after(closure));
  }

  // Runs `action` on the client's side, if the connection lasts until it gets there.
  void tell(std::function<void(Link&)> action) {
    cluster_->on_client(kTravelTime, [self = shared_from_this(), action = std::move(action)] {
      if (!self->is_closed_) action(*self);
    });
  }

  void tell_of_draining() {
    tell([](Link& link) { link.handlers_.draining(); });
  }
  std::size_t index() const { return index_; }
  std::int64_t oldest_step() const {
    std::int64_t oldest = INT64_MAX;
    for (const auto& [id, pending] : pending_) oldest = std::min(oldest, pending.step_id);
    return oldest;
  }

 private:
  struct Pending {
    std::function<void(net::Body)> answer;
    std::int64_t step_id = 0;
  };

  Node& node() const { return cluster_->nodes_[index_]; }

  void reply(std::int64_t id, net::Body body) {
    tell([id, body = std::move(body)](Link& link) {
      const auto found = link.pending_.find(id);
      if (found == link.pending_.end()) return;
      const auto answer = found->second.answer;
      if (!std::holds_alternative<net::Started>(body)) link.pending_.erase(found);
      answer(body);
    });
  }

  void list(std::int64_t id, const net::RegisterGraph& request) {
    job_ = &cluster_->served_job(request.graph);
    cluster_->on_node(index_, node().listing_time, [self = shared_from_this(), id] {
      if (self->node().disk.is_failing)
        return self->reply(id,
                           net::Refusal{net::Refusal::Cause::machine_fault, "Input/output error"});
      net::Registered registered{.dataset = self->job_->dataset(), .credit_bytes = 1 << 30};
      if (registered.dataset) registered.dataset->content_proof += self->node().other_contents;
      self->reply(id, std::move(registered));
    });
  }

  void begin(std::int64_t id, const net::Run& run) {
    if (node().is_draining) return reply(id, net::Refusal{net::Refusal::Cause::draining});
    reply(id, net::Started{run.sample_ids.size() == 1 ? job_->sample_name(run.sample_ids[0]) : ""});
    const Time usual = node().latency + cluster_->jitter(node().latency);
    cluster_->on_node(index_, cluster_->random_.below(40) == 0 ? 8 * usual : usual,
                      [self = shared_from_this(), id, run] { self->compute(id, run); });
  }

  void compute(std::int64_t id, const net::Run& run) {
    if (is_closed_) return;
    ++(run.is_excerpt ? cluster_->counts_.excerpts : cluster_->counts_.whole_steps);
    const StepRequest request(*job_, run);
    Disk* const clients_disk = std::exchange(*cluster_->mounted_, &node().disk);
    net::Result result;
    run_step(
        *job_, cluster_->pool_, request.step, request.feeds,
        [&](const std::vector<SharedBatch>& batches) { result = request.answer(*job_, batches); });
    *cluster_->mounted_ = clients_disk;
    result.credit_bytes = 1 << 30;
    if (!std::exchange(node().disk.has_met_poison, false)) return reply(id, std::move(result));
    // Half of the time it has no last words, as when the kernel kills it for its memory.
    const bool has_words = node().disk.poison % 2 == 0;
    if (has_words) tell([](Link& link) { link.close({Kind::crashed, "it crashed"}); });
    cluster_->kill(index_, has_words ? Kind::silent : Kind::ended);
    cluster_->after(1s, [cluster = cluster_, index = index_] { cluster->restart(index); });
  }

  SimulatedCluster* cluster_;
  std::size_t index_;
  Handlers handlers_;
  Time last_heard_;
  const Job* job_ = nullptr;
  std::map<std::int64_t, Pending> pending_;
  std::int64_t last_request_ = 0;
  bool is_closed_ = false;
};

// What Dispatcher is to real nodes.
class SimulatedCluster::Part final : public RemotePart {
 public:
  Part(SimulatedCluster& cluster, const PartRequest& part, double audit_share)
      : cluster_(&cluster),
        dispatch_(
            part, {{.graph = serialize(part.graph), .audit_share = audit_share}, {}, kNodeWait},
            {.clock = &cluster.clock_,
             .dial =
                 [&cluster](const net::Address& address, net::Link::Handlers handlers) {
                   auto link = std::make_shared<Link>(cluster, address.port, std::move(handlers));
                   std::erase_if(cluster.links_, [](const auto& old) { return old.expired(); });
                   cluster.links_.push_back(link);
                   link->open();
                   return link;
                 },
             .wake = [this] { advance_soon(); },
             .inform = [](std::string_view) {},
             .warn = [&cluster](std::string_view line) { (cluster.log_ += line) += '\n'; }}) {
    std::vector<net::Address> addresses(cluster.nodes_.size(), {"node"});
    for (std::size_t node = 0; node < addresses.size(); ++node) addresses[node].port = node;
    dispatch_.set_addresses(addresses, "");
    tick();
    while (!dispatch_.has_started()) {
      cluster.run_next_event();
      dispatch_.throw_if_failed();
    }
    dataset_ = dispatch_.dataset();
  }

  const Dataset* dataset() const override { return dataset_ ? &*dataset_ : nullptr; }
  std::int64_t capacity() const override { return dispatch_.capacity(); }
  std::vector<Profile> profiles() const override { return {}; }
  void run(std::shared_ptr<StageWork> work, std::function<void()> done) override {
    // As with actors, what follows from a finished step happens outside the dispatcher's call.
    dispatch_.submit(std::move(work),
                     [this, done = std::move(done)] { cluster_->on_client({}, done); });
  }
  void set_wanted(bool is_wanted) override { is_wanted_ = is_wanted; }
  void stop() override { dispatch_.close(); }

 private:
  void tick() {
    dispatch_.tick(is_wanted_);
    cluster_->on_client(kTick, [this] { tick(); });
  }

  void advance_soon() {
    if (std::exchange(is_advance_posted_, true)) return;
    cluster_->on_client({}, [this] {
      is_advance_posted_ = false;
      dispatch_.advance();
    });
  }

  SimulatedCluster* cluster_;
  bool is_wanted_ = true;
  bool is_advance_posted_ = false;
  net::Dispatch dispatch_;
  std::optional<Dataset> dataset_;
};

SimulatedCluster::SimulatedCluster(Registry registry, Disk*& mounted, RandomStream random)
    : registry_(std::move(registry)),
      make_run_graph_(registry_.factory_of("run_graph")),
      mounted_(&mounted),
      random_(random) {}

void SimulatedCluster::reset(std::vector<Node> nodes) {
  events_.clear();
  nodes_ = std::move(nodes);
  client_wakes_ = {};
  counts_ = {};
  log_.clear();
}

SimulatedCluster::~SimulatedCluster() = default;

std::unique_ptr<Job> SimulatedCluster::open(const Graph& graph, RunOptions options) {
  options.cluster.nodes = {"simulated"};
  registry_.factory_of("run_graph") = [this, &graph, share = options.cluster.audit_share](
                                          const BoundNode& node, Resources resources) {
    const auto services = std::make_shared<JobServices>(*resources.services);
    resources.services = services;
    services->connect = [&](PartRequest part) {
      part.graph.batch_size = graph.batch_size;
      part.graph.seed = graph.seed;
      return std::make_unique<Part>(*this, part, share);
    };
    return make_run_graph_(node, resources);
  };
  return std::make_unique<Job>(graph, registry_, std::move(options), JobHost{pool_});
}

const Job& SimulatedCluster::served_job(const std::string& graph) {
  std::unique_ptr<Job>& job = served_jobs_[graph];
  if (!job) {
    job = std::make_unique<Job>(deserialize(graph), registry_, RunOptions{.threads = 1},
                                JobHost{.buffers = pool_, .is_served = true});
  }
  return *job;
}

void SimulatedCluster::after(Time delay, std::function<void()> action) {
  events_.emplace(now_ + delay, std::move(action));
}

void SimulatedCluster::on_client(Time delay, std::function<void()> action) {
  after(delay, [this, action = std::move(action)]() mutable {
    now_ < client_wakes_ ? on_client(client_wakes_ - now_, std::move(action)) : action();
  });
}

void SimulatedCluster::on_node(std::size_t node, Time delay, std::function<void()> action) {
  after(delay,
        [this, node, instance = nodes_[node].instance, action = std::move(action)]() mutable {
          const Node& state = nodes_[node];
          if (state.instance != instance || !state.is_up) return;
          now_ < state.frozen_until ? on_node(node, state.frozen_until - now_, std::move(action))
                                    : action();
        });
}

void SimulatedCluster::run_next_event() {
  if (events_.empty()) throw std::logic_error("nothing more can happen");
  const auto event = events_.extract(events_.begin());
  now_ = event.key();
  event.mapped()();
}

std::vector<std::shared_ptr<SimulatedCluster::Link>> SimulatedCluster::links_to(
    std::size_t node) const {
  std::vector<std::shared_ptr<Link>> links;
  for (const auto& weak : links_) {
    if (auto link = weak.lock(); link && link->index() == node) links.push_back(std::move(link));
  }
  return links;
}

std::optional<std::size_t> SimulatedCluster::busiest() const {
  std::optional<std::size_t> node;
  std::int64_t oldest = INT64_MAX;
  for (const auto& weak : links_) {
    const auto link = weak.lock();
    if (!link || link->oldest_step() >= oldest) continue;
    oldest = link->oldest_step();
    node = link->index();
  }
  return node;
}

void SimulatedCluster::hang_up(std::size_t node, const net::Closure& closure) {
  for (const auto& link : links_to(node))
    link->tell([closure](Link& told) { told.close(closure); });
}

void SimulatedCluster::kill(std::size_t node, Kind as) {
  nodes_[node].is_up = false;
  hang_up(node, {as, "the connection was closed"});
}

void SimulatedCluster::restart(std::size_t node) {
  Node& state = nodes_[node];
  if (state.is_up) return;
  state.is_up = true;
  state.is_draining = false;
  state.frozen_until = {};
  ++state.instance;
}

void SimulatedCluster::drain(std::size_t node) {
  nodes_[node].is_draining = true;
  for (const auto& link : links_to(node)) link->tell_of_draining();
}

void SimulatedCluster::suspend_client(Time duration) {
  client_wakes_ = std::max(client_wakes_, now_ + duration);
  if (duration <= kClientSilenceLimit) return;
  after(kClientSilenceLimit, [this] {
    for (std::size_t node = 0; node < nodes_.size(); ++node)
      hang_up(node, {Kind::ended, "the connection was closed"});
  });
}

}  // namespace headrace::test
