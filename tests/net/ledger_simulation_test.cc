// Drives the ledger through seeded schedules. HEADRACE_SCHEDULES sets how many.

#include <cmath>

#include "core/random.h"
#include "net/dispatch/ledger.h"
#include "tests/net/schedules.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

using net::Ledger;

constexpr std::int64_t kSamplesPerStep = 3;
constexpr std::int64_t kTickMs = 50;
constexpr std::int64_t kSilenceLimitMs = 3000;
constexpr std::int64_t kStalledAfterMs = 600'000;  // Without a delivery.

struct LedgerTally {
  std::int64_t most_nodes = 0;
  std::int64_t losses = 0;
  std::int64_t dropped_answers = 0;
  std::int64_t probes = 0;
  std::int64_t culprits = 0;
};

class Simulation {
 public:
  Simulation(int seed, LedgerTally& tally) : random_({}, 0, seed), tally_(tally) {
    const auto count = seed % 100 == 1 ? 1000 : std::llround(std::pow(1000, random_.uniform()));
    tally_.most_nodes = std::max<std::int64_t>(tally_.most_nodes, count);
    nodes_.resize(count);
    accepted_.resize(30 + 3 * count);
    steps_ahead_ = 1 + count / 4 + random_.below(4 * count);
    for (std::int64_t node = 0; node < count; ++node)
      after(random_.below(200), [this, node] { join(node); });
    if (seed % 10 == 0) {
      poison_ = {random_.below(std::ssize(accepted_)), random_.below(kSamplesPerStep)};
      return;
    }
    for (std::int64_t fault = random_.below(5 + 4 * count); fault > 0; --fault)
      after(random_.below(4000), [this, count] { strike(random_.below(count)); });
  }

  void run() {
    while (delivered_ < std::ssize(accepted_) && !ledger_.culprit()) {
      ASSERT_LT(now_ - last_delivery_, kStalledAfterMs) << "stalled at step " << delivered_;
      advance();
      if (events_.empty() || events_.begin()->first > now_ + kTickMs) {
        now_ += kTickMs;
      } else {
        const auto event = events_.extract(events_.begin());
        now_ = event.key();
        event.mapped()();
      }
    }
    const Ledger::Piece culprit = ledger_.culprit().value_or(kNobody);
    EXPECT_EQ(culprit.task, poison_.task);
    EXPECT_EQ(culprit.sample, poison_.sample);
    if (ledger_.culprit()) ++tally_.culprits;
  }

 private:
  static constexpr Ledger::Piece kNobody{-1};

  struct Node {
    enum class State : std::uint8_t { gone, up, draining, unnoticed } state = State::gone;
    std::int64_t life = 0;  // Answers from an earlier one are late duplicates.
    std::int64_t capacity = 0;
    std::int64_t latency_ms = 0;
    bool is_probing = false;
  };

  void after(std::int64_t delay_ms, std::function<void()> action) {
    events_.emplace(now_ + delay_ms, std::move(action));
  }

  void join(std::int64_t id) {
    Node& node = nodes_[id];
    node = {Node::State::up, node.life, 1 + random_.below(4), 5 + random_.below(300)};
    ledger_.set_capacity(id, node.capacity);
  }

  void lose(std::int64_t id, bool crashed, std::int64_t noticed_after_ms) {
    nodes_[id].state = Node::State::unnoticed;
    after(noticed_after_ms, [=, this] {
      nodes_[id] = {.life = nodes_[id].life + 1};
      ledger_.lose(id, crashed ? Ledger::Loss::crashed : Ledger::Loss::blameless);
      ++tally_.losses;
      after(random_.below(500), [=, this] { join(id); });
    });
  }

  void strike(std::int64_t id) {
    Node& node = nodes_[id];
    if (node.state != Node::State::up) return;
    const std::int64_t kind = random_.below(4);
    if (kind == 0) {
      node.state = Node::State::draining;
      ledger_.set_capacity(id, 0);
      after(random_.below(500), [=, this] { lose(id, false, 0); });
    } else if (kind == 1 || node.is_probing) {  // Nothing can tell a crash now from poison.
      lose(id, false, kSilenceLimitMs);
    } else {
      lose(id, true, random_.below(20));
    }
  }

  void advance() {
    while (const auto task = ledger_.pop_finished()) {
      EXPECT_EQ(*task, delivered_);
      EXPECT_EQ(accepted_.at(delivered_++), 1);
      last_delivery_ = now_;
    }
    for (; submitted_ < std::min(delivered_ + steps_ahead_, std::ssize(accepted_)); ++submitted_)
      ledger_.submit(kSamplesPerStep);
    for (const Ledger::Attempt& attempt : ledger_.dispatch(net::Time(now_))) send(attempt);
  }

  void send(const Ledger::Attempt& attempt) {
    Node& node = nodes_.at(attempt.node);
    EXPECT_TRUE(node.state == Node::State::up || node.state == Node::State::unnoticed);
    EXPECT_LE(ledger_.load(attempt.node), attempt.piece.sample ? 1 : node.capacity);
    // The whole step that follows its probes runs alone too.
    if (attempt.piece.sample) probed_.insert(attempt.piece.task);
    node.is_probing = probed_.contains(attempt.piece.task);
    if (node.is_probing) ++tally_.probes;
    if (node.state != Node::State::up) return;
    if (random_.below(50) == 0)
      return after(random_.below(10), [=, this] { ledger_.decline(attempt.id); });
    ledger_.started(attempt.id);
    if (attempt.piece.task == poison_.task &&
        (!attempt.piece.sample || attempt.piece.sample == poison_.sample)) {
      return lose(attempt.node, true, random_.below(20));
    }
    const std::int64_t delay_ms = node.latency_ms * (random_.below(30) == 0 ? 20 : 1);
    after(delay_ms, [=, this, life = node.life] { answer(attempt, life); });
    if (random_.below(10) == 0)
      after(delay_ms + random_.below(5000), [=, this, life = node.life] { answer(attempt, life); });
  }

  void answer(const Ledger::Attempt& attempt, std::int64_t life) {
    const Node& node = nodes_[attempt.node];
    if (node.life == life && node.state == Node::State::unnoticed) return;
    if (ledger_.complete(attempt.id, net::Time(now_))) {
      EXPECT_FALSE(attempt.piece.sample);
      ++accepted_.at(attempt.piece.task);
    } else if (!attempt.piece.sample) {
      ++tally_.dropped_answers;
    }
  }

  RandomStream random_;
  LedgerTally& tally_;
  Ledger ledger_;
  std::vector<Node> nodes_;
  std::multimap<std::int64_t, std::function<void()>> events_;
  std::vector<int> accepted_;
  std::set<Ledger::TaskId> probed_;
  Ledger::Piece poison_ = kNobody;
  std::int64_t steps_ahead_ = 0;
  std::int64_t now_ = 0;
  std::int64_t last_delivery_ = 0;
  std::int64_t submitted_ = 0;
  std::int64_t delivered_ = 0;
};

TEST(LedgerSimulation, NoScheduleLosesRepeatsReordersOrStalls) {
  const std::int64_t schedules = Schedules(200).count;
  LedgerTally tally;
  for (int seed = 0; seed < schedules; ++seed) {
    Simulation(seed, tally).run();
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
  }
  EXPECT_EQ(tally.most_nodes, 1000);
  EXPECT_EQ(tally.culprits, (schedules + 9) / 10);
  EXPECT_GT(tally.losses, schedules);
  EXPECT_GT(tally.dropped_answers, schedules);
  EXPECT_GT(tally.probes, schedules);
}

}  // namespace
}  // namespace headrace::test
