#include "net/dispatcher.h"

#include <fmt/format.h>

#include <future>

#include "core/log.h"
#include "graph/serialize.h"
#include "net/ledger.h"
#include "net/node_finder.h"
#include "net/node_reports.h"
#include "net/remote_step.h"
#include "net/roster.h"

namespace headrace::net {
namespace {

using Clock = EventLoop::Clock;

// How long the first ready node waits for the others, so that a conflict shows before any data.
constexpr std::chrono::seconds kStartGrace(1);

// Joins the roster, which knows the nodes, to the ledger, which knows the steps. All but the
// public members run on its loop.
class Dispatcher final : public RemotePart {
 public:
  Dispatcher(const PartRequest& part, const DispatchOptions& options)
      : part_(part),
        wait_(options.wait),
        cancelled_(options.cancelled),
        reports_(options.trace),
        roster_(loop_, options.key, options.pool,
                {serialize(part.graph), options.optimize, spell_out(options.nodes),
                 options.trace != nullptr},
                part.labels,
                {.joined =
                     [this](Roster::Member& member) {
                       grant(member, member.registration->credit_bytes);
                     },
                 .leaving = [this](Roster::Member& member) { ledger_.set_capacity(member.id, 0); },
                 .lost = [this](Roster::Member& member,
                                const Closure& closure) { lose(member, closure); }}) {
    loop_.post([this] { loop_.every(kTickInterval, [this] { tick(); }); });
    finder_.emplace(options.nodes,
                    [this](const std::vector<Address>& addresses, const std::string& unresolved) {
                      loop_.post([=, this] { roster_.set_addresses(addresses, unresolved); });
                    });
  }
  ~Dispatcher() override { Dispatcher::stop(); }

  void wait_until_ready() { ready_.get_future().get(); }

  const Dataset* dataset() const override { return dataset_ ? &*dataset_ : nullptr; }
  std::int64_t capacity() const override { return capacity_; }
  std::vector<Profile> profiles() const override { return reports_.profiles(); }

  void run(std::shared_ptr<StageWork> work, std::function<void()> done) override {
    const std::scoped_lock lock(inbox_mutex_);
    if (is_stopped_) return;
    inbox_.emplace_back(part_, std::move(work), std::move(done));
    loop_.post([this] { advance(); });
  }

  void stop() override {
    finder_.reset();
    loop_.stop();
    const std::scoped_lock lock(inbox_mutex_);
    is_stopped_ = true;
    roster_.close_all();
    inbox_.clear();
    steps_.clear();
  }

 private:
  static Ledger::Time now() {
    return std::chrono::duration_cast<Ledger::Time>(Clock::now().time_since_epoch());
  }

  // Two steps keep a node busy while one travels; small steps need more to occupy its threads.
  void grant(const Roster::Member& member, std::int64_t credit_bytes,
             std::int64_t nested_steps = 0) {
    if (!member.problem.empty()) return;  // It is leaving.
    const std::int64_t wanted = 2 +
                                2 * std::int64_t{member.hello.threads} / part_.graph.batch_size +
                                std::clamp<std::int64_t>(nested_steps, 0, limits::kStepsPerGraph);
    const std::int64_t affordable = step_bytes_ > 0 ? credit_bytes / step_bytes_ : 1;
    ledger_.set_capacity(member.id, std::clamp<std::int64_t>(std::min(wanted, affordable), 1,
                                                             limits::kStepsPerGraph));
    advance_soon();
  }

  void lose(const Roster::Member& member, const Closure& closure) {
    const bool crashed = closure.kind == Closure::Kind::ended;
    if (crashed && ledger_.load(member.id) > 0) last_crash_ = member.address.text();
    ledger_.lose(member.id, crashed);
    advance_soon();
  }

  void advance_soon() {
    loop_.post([this] { advance(); });
  }

  void tick() {
    roster_.tick();
    roster_.close_leavers(
        [this](const Roster::Member& member) { return ledger_.load(member.id) == 0; });
    if (roster_.has_ready() || roster_.has_registering()) {
      last_had_node_ = Clock::now();
      has_warned_ = false;
    } else if (!failure_ && !has_warned_ && Clock::now() - last_had_node_ > kStartGrace) {
      has_warned_ = true;
      log_warning(fmt::format("waiting up to {} s for a node; {}", wait_.count() / 1000,
                              roster_.describe_problems()));
    }
    if (!failure_ &&
        Clock::now() - last_had_node_ > std::max<Clock::duration>(wait_, kStartGrace)) {
      failure_ = fmt::format("no node could take steps for {} s (--node-wait); {}",
                             wait_.count() / 1000, roster_.describe_problems());
    }
    advance();
  }

  void settle_start() {
    if (cancelled_ != nullptr && *cancelled_) failure_ = "the job was cancelled";
    if (roster_.all_unfit()) failure_ = "no node can run it; " + roster_.describe_problems();
    if (roster_.conflict()) failure_ = roster_.conflict();
    if (roster_.has_ready() && !first_ready_) first_ready_ = Clock::now();
    if (failure_) {
      ready_.set_exception(std::make_exception_ptr(Error(*failure_)));
    } else if (first_ready_ &&
               (roster_.all_answered() || Clock::now() - *first_ready_ > kStartGrace)) {
      if (const std::string problems = roster_.describe_problems();
          !problems.empty() && part_.labels.empty())
        log_warning("starting without " + problems);
      dataset_ = roster_.dataset();
      roster_.mark_running();
      ready_.set_value();
    } else {
      return;
    }
    has_started_ = true;
  }

  void advance() {
    capacity_ = ledger_.capacity();
    if (!has_started_) settle_start();
    {
      const std::scoped_lock lock(inbox_mutex_);
      for (RemoteStep& step : std::exchange(inbox_, {})) {
        const Ledger::TaskId task = ledger_.submit(step.size());
        steps_.emplace(task, std::move(step));
      }
    }
    if (const auto& culprit = ledger_.culprit(); culprit && !failure_) {
      failure_ = fmt::format(
          "{} brings down one node after another, last node {}; the job stops to spare the rest",
          steps_.at(culprit->task).describe_sample(culprit->sample.value()), last_crash_);
    }
    while (const auto task = ledger_.pop_finished()) {
      if (const auto step = steps_.extract(*task)) step.mapped().finish();
    }
    if (failure_) {
      for (auto& [task, step] : std::exchange(steps_, {})) {
        step.fail(*failure_);
        step.finish();
      }
      return;
    }
    for (const Ledger::Attempt& attempt : ledger_.dispatch(now())) send(attempt);
  }

  void send(const Ledger::Attempt& attempt) {
    Roster::Member& member = roster_.at(attempt.node);
    try {
      member.link->request(
          steps_.at(attempt.piece.task).request(member.registration->handle, attempt.piece.sample),
          kStepDeadline,
          [this, attempt, &member](Body answer) { receive(attempt, member, std::move(answer)); });
    } catch (const Error& error) {
      failure_ = error.what();
    }
  }

  void receive(const Ledger::Attempt& attempt, const Roster::Member& member, Body answer) {
    if (const auto* started = std::get_if<Started>(&answer)) {
      if (const auto step = steps_.find(attempt.piece.task); step != steps_.end())
        step->second.note_probe(started->sample_name);
      return ledger_.started(attempt.id);
    }
    if (const auto* result = std::get_if<Result>(&answer))
      reports_.note(member.address.text(), member.hello.instance, *result);
    const auto* refusal = std::get_if<Refusal>(&answer);
    if (refusal != nullptr && refusal->cause == Refusal::Cause::lost) return;
    if (refusal != nullptr && refusal->cause == Refusal::Cause::draining) {
      ledger_.set_capacity(member.id, 0);
      ledger_.decline(attempt.id);
    } else if (const auto piece = ledger_.complete(attempt.id, now()); piece && !failure_) {
      steps_.at(piece->task).accept(answer, piece->sample, member.address.text());
    }
    if (const auto* result = std::get_if<Result>(&answer);
        result != nullptr && !attempt.piece.sample) {
      step_bytes_ = result->step_bytes;
      grant(member, result->credit_bytes, result->nested_steps);
    }
    advance_soon();
  }

  EventLoop loop_;  // First, so that the roster's sockets go before it.
  PartRequest part_;
  std::chrono::milliseconds wait_;
  const std::atomic<bool>* cancelled_;
  Ledger ledger_;
  NodeReports reports_;
  Roster roster_;
  std::optional<NodeFinder> finder_;

  std::mutex inbox_mutex_;
  std::vector<RemoteStep> inbox_;
  bool is_stopped_ = false;

  std::map<Ledger::TaskId, RemoteStep> steps_;
  std::promise<void> ready_;
  bool has_started_ = false;
  bool has_warned_ = false;
  std::optional<Clock::time_point> first_ready_;
  Clock::time_point last_had_node_ = Clock::now();
  std::optional<Dataset> dataset_;
  std::optional<std::string> failure_;
  std::string last_crash_;
  std::int64_t step_bytes_ = 0;
  std::atomic<std::int64_t> capacity_ = 0;
};

}  // namespace

std::unique_ptr<RemotePart> dispatch_to_nodes(const PartRequest& part,
                                              const DispatchOptions& options) {
  auto dispatcher = std::make_unique<Dispatcher>(part, options);
  dispatcher->wait_until_ready();
  return dispatcher;
}

}  // namespace headrace::net
