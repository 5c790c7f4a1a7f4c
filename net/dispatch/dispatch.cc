#include "net/dispatch/dispatch.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace headrace::net {
namespace {

// The job waits at least this long, even if `wait` is less. That is enough to reach a node that is
// up, or one that is just restarting.
constexpr Time kShortestWait = std::chrono::seconds(1);
constexpr Time kQuietListing = std::chrono::seconds(5);
constexpr std::size_t kMostNamed = 5;

// True if the cause lies with the node that refused, so that another may well compute the step.
bool is_local(Refusal::Cause cause) {
  return cause == Refusal::Cause::machine_fault || cause == Refusal::Cause::operator_failed ||
         cause == Refusal::Cause::stale_handle;
}

const SampleGap* find_machine_fault(const Result& result) {
  for (const NamedBatch& fetch : result.fetches) {
    for (const Sample& sample : fetch.batch.samples) {
      if (sample.gap && sample.gap->kind == SampleGap::Kind::machine_fault) return sample.gap.get();
    }
  }
  return nullptr;
}

}  // namespace

Dispatch::Dispatch(PartRequest part, const DispatchRules& rules, Surroundings world)
    : part_(std::move(part)),
      wait_(rules.wait),
      audit_share_(rules.graph.audit_share),
      world_(std::move(world)),
      reports_(rules.trace),
      roster_(world_, {rules.graph, part_.labels, rules.plugins},
              {.joined = [this](Roster::Member& member) { join(member); },
               .leaving =
                   [this](Roster::Member& member) {
                     ledger_.set_capacity(member.id, 0);
                     standings_.leave(member.id);
                     has_news_ = true;
                   },
               .lost = [this](Roster::Member& member,
                              const Closure& closure) { lose(member, closure); }}),
      last_tick_(world_.clock->now()),
      last_had_node_(last_tick_) {}

void Dispatch::set_addresses(const std::vector<Address>& addresses, std::string unresolved) {
  roster_.set_addresses(addresses, std::move(unresolved));
}

void Dispatch::throw_if_failed() const {
  if (!failure_) return;
  if (is_outage_) throw MachineError(*failure_);
  throw Error(*failure_);
}

void Dispatch::close() {
  roster_.close_all();
  steps_.clear();
}

void Dispatch::join(const Roster::Member& member) {
  standings_.join(member.id);
  if (audit_share_ == 0) standings_.trust(member.id);
  grant(member.id);
  has_news_ = true;
  world_.wake();
}

void Dispatch::lose(const Roster::Member& member, const Closure& closure) {
  Ledger::Loss loss = Ledger::Loss::blameless;
  if (closure.kind == Closure::Kind::crashed) loss = Ledger::Loss::crashed;
  // A connection that just ends usually means that the node was killed. But nodes also hang up on a
  // client that was suspended, and then no step is to blame.
  if (closure.kind == Closure::Kind::ended && !world_.clock->has_just_woken())
    loss = Ledger::Loss::killed;
  if (loss != Ledger::Loss::blameless && ledger_.load(member.id) > 0)
    last_death_ = fmt::format("{}: {}", member.address.text(), closure.reason);
  has_news_ = has_news_ || standings_.present().contains(member.id);
  ledger_.lose(member.id, loss);
  standings_.lose(member.id);
  world_.wake();
}

// Sets how many steps a node may hold. It needs two, so that it computes one while the other
// travels. It needs more if a step has too few samples to occupy its threads, or if it passes steps
// on to other nodes. Its memory credit caps the number. A node on trial gets one, since everything
// that it computes must be computed again.
void Dispatch::grant(NodeId node) {
  if (!standings_.present().contains(node)) return;
  const Roster::Member& member = roster_.at(node);
  const std::int64_t wanted =
      2 + 2 * std::int64_t{member.hello.threads} / part_.graph.batch_size +
      std::clamp<std::int64_t>(nested_steps_[node], 0, limits::kStepsPerGraph);
  const std::int64_t affordable =
      step_bytes_ > 0 && member.registration && standings_.is_trusted(node)
          ? member.registration->credit_bytes / step_bytes_
          : 1;
  ledger_.set_capacity(
      node, std::clamp<std::int64_t>(std::min(wanted, affordable), 1, limits::kStepsPerGraph));
}

void Dispatch::drop(NodeId node, const std::string& reason) {
  const std::optional<Time> duration = standings_.drop(node, world_.clock->now());
  if (!duration) return;
  world_.warn(fmt::format("dropped node {} for {} s: {}", roster_.at(node).address.text(),
                          duration->count() / 1000, reason));
  has_news_ = true;
}

void Dispatch::strike(NodeId node, const std::string& reason) {
  if (standings_.strike(node))
    drop(node, "it keeps failing steps that other nodes can do: " + reason);
}

// Closes two kinds of node to new steps: those that are dropped, unless all are, and those on trial
// whose answer is still waiting to be compared.
void Dispatch::choose_open_nodes() {
  const Time now = world_.clock->now();
  const auto is_dropped = [&](NodeId node) { return standings_.is_dropped(node, now); };
  const bool all_are_dropped = std::ranges::all_of(standings_.present(), is_dropped);
  for (const NodeId node : standings_.present())
    ledger_.set_open(node, all_are_dropped || !is_dropped(node));
  for (const auto& [task, open] : steps_) {
    if (open.is_settled) continue;
    for (const Witness& author : open.audit.evidence().authors()) {
      if (standings_.present().contains(author.node) && !standings_.is_trusted(author.node))
        ledger_.set_open(author.node, false);
    }
  }
}

void Dispatch::submit(std::shared_ptr<StageWork> work, std::function<void()> done) {
  audits_due_ += audit_share_;
  const bool is_picked = audits_due_ >= audit_phase_;
  if (is_picked) {
    // Varies the distance to the next pick, while the share stays the same. With a fixed distance,
    // every epoch could have its audits on the same samples.
    audits_due_ -= 1;
    audit_phase_ = std::fmod(audit_phase_ + std::numbers::phi, 1);
  }
  RemoteStep step(part_, std::move(work), std::move(done));
  const Ledger::TaskId task = ledger_.submit(step.size());
  steps_.emplace(task, OpenStep{std::move(step), Audit(is_picked)});
  world_.wake();
}

void Dispatch::tick(bool is_wanted) {
  const Time now = world_.clock->now();
  const Time elapsed = now - std::exchange(last_tick_, now);
  roster_.tick();
  roster_.close_leavers(
      [this](const Roster::Member& member) { return ledger_.load(member.id) == 0; });
  const bool has_hope = roster_.has_registering();
  const bool is_stuck = has_started_
                            ? !steps_.empty() && steps_.begin()->second.is_stuck && is_wanted
                            : !roster_.has_ready();
  if (is_stuck && !has_hope) waited_ += elapsed;
  if (roster_.has_ready() || has_hope) {
    last_had_node_ = now;
    has_warned_ = false;
  } else if (!failure_ && !has_warned_ && now - last_had_node_ > kShortestWait) {
    has_warned_ = true;
    world_.warn(fmt::format("waiting up to {} s for a node; {}", wait_.count() / 1000,
                            roster_.describe_problems()));
  }
  has_news_ = true;  // A retry pause or a drop may have expired since the last tick.
  advance();
}

// Decides whether the job starts, fails or goes on waiting. A node with an incomplete copy of the
// dataset lists it fastest, so the job does not start with the first node that is ready. It waits
// for all that are listing. After `wait_` it starts without the rest, but only if a majority is
// ready.
void Dispatch::settle_start() {
  if (roster_.conflict()) {
    failure_ = roster_.conflict();
  } else if (roster_.all_unfit()) {
    failure_ = "no node can run it; " + roster_.describe_problems();
  } else if (waited_ > std::max(wait_, kShortestWait) && !roster_.has_ready()) {
    failure_ = describe_outage(nullptr);
    is_outage_ = true;
  }
  if (failure_ || !roster_.has_ready()) return;
  const Time now = world_.clock->now();
  const Time since_first = now - first_ready_.value_or(now);
  first_ready_ = now - since_first;
  const bool is_complete = roster_.all_answered() && !roster_.has_registering();
  if (!is_complete && !(since_first > std::max(wait_, kShortestWait) && roster_.has_majority())) {
    if (since_first > kQuietListing && !std::exchange(has_named_listers_, true))
      world_.inform("waiting to compare datasets with " + roster_.describe_problems());
    return;
  }
  if (const std::string problems = roster_.describe_problems();
      !problems.empty() && part_.labels.empty())
    world_.warn("starting without " + problems);
  if (const auto found = dataset(); found && found->ignored_entries > 0) {
    world_.inform(fmt::format(
        "the nodes left {} entries out of the dataset; their logs name those that may matter",
        found->ignored_entries));
  }
  roster_.note_running();
  waited_ = {};
  has_started_ = true;
}

void Dispatch::advance() {
  if (!has_started_ && !failure_) settle_start();
  if (!has_started_) return;
  if (!failure_) failure_ = roster_.conflict();
  if (const auto& culprit = ledger_.culprit(); culprit && !failure_)
    failure_ = describe_culprit(*culprit);
  if (failure_) return fail_all(SampleGap::Kind::fatal, *failure_);
  while (std::exchange(has_news_, false)) {
    veterans_ = roster_.veterans();
    for (auto& [task, open] : steps_) review(task, open);
    choose_open_nodes();
  }
  while (const auto task = holding_.empty() ? ledger_.pop_finished() : std::nullopt) {
    if (const auto step = steps_.extract(*task)) finish(std::move(step.mapped()));
  }
  if (const auto oldest = steps_.begin(); oldest != steps_.end() && oldest->second.is_stuck &&
                                          waited_ > std::max(wait_, kShortestWait) &&
                                          !ledger_.is_running(oldest->first)) {
    // Only these steps fail. Later ones wait for the nodes afresh.
    fail_all(SampleGap::Kind::machine_fault, describe_outage(&oldest->second));
  }
  for (const Ledger::Attempt& attempt : ledger_.dispatch(world_.clock->now())) send(attempt);
}

void Dispatch::review(Ledger::TaskId task, OpenStep& open) {
  if (open.is_settled) return;
  Audit::Verdict verdict = open.error
                               ? Audit::Verdict{{.answers = 0}}
                               : open.audit.judge({&standings_, &veterans_, world_.clock->now()});
  holding_.erase(task);
  if (verdict.holds_older_steps) holding_.insert(task);
  open.is_stuck = verdict.is_stuck;
  open.is_settled = verdict.need.answers == 0;
  ledger_.set_need(task, std::move(verdict.need));
  for (const Witness& author : open.audit.evidence().authors()) {
    if (standings_.is_trusted(author.node) ||
        roster_.at(author.node).hello.instance != author.instance)
      continue;
    if (!open.audit.is_vouched_for()) {
      ledger_.set_open(author.node, false);
      continue;
    }
    standings_.trust(author.node);
    grant(author.node);
    has_news_ = true;
  }
}

void Dispatch::send(const Ledger::Attempt& attempt) {
  const Roster::Member& member = roster_.at(attempt.node);
  const OpenStep& open = steps_.at(attempt.piece.task);
  Places places = attempt.is_check ? open.audit.evidence().doubted() : open.step.all_places();
  if (attempt.piece.sample) places = {*attempt.piece.sample};
  try {
    member.link->request(
        open.step.request(member.registration->handle, places), kStepDeadline,
        [this, attempt, places](Body answer) { receive(attempt, places, std::move(answer)); });
  } catch (const Error& error) {
    failure_ = error.what();
  }
}

void Dispatch::receive(const Ledger::Attempt& attempt, const Places& places, Body answer) {
  Roster::Member& member = roster_.at(attempt.node);
  const auto found = steps_.find(attempt.piece.task);
  OpenStep* open = found == steps_.end() || found->second.is_settled ? nullptr : &found->second;
  if (const auto* started = std::get_if<Started>(&answer)) {
    if (open != nullptr && attempt.piece.sample) open->probe_name = started->sample_name;
    return ledger_.started(attempt.id);
  }
  world_.wake();
  if (const auto* result = std::get_if<Result>(&answer)) {
    note_result(attempt, *result);
    // A node retries for a while before it reports a fault of its machine. By then the step has
    // often been sent to a second node as a straggler and finished there, so its audit will not see
    // this fault. The strike is therefore counted here.
    if (const SampleGap* fault = open == nullptr ? find_machine_fault(*result) : nullptr)
      strike(attempt.node, fault->message);
  }
  const auto* refusal = std::get_if<Refusal>(&answer);
  const std::optional cause = refusal != nullptr ? std::optional(refusal->cause) : std::nullopt;
  if (cause == Refusal::Cause::draining) {
    ledger_.set_capacity(member.id, 0);
    standings_.leave(member.id);
    has_news_ = true;
  } else if (cause && is_local(*cause)) {
    if (open != nullptr) open->audit.note_fault(member.id, refusal->text, world_.clock->now());
    // With these causes the node no longer holds the graph. Closing the link makes the roster
    // connect and register it again.
    if (const auto link = member.link; link && cause != Refusal::Cause::machine_fault)
      link->close({Closure::Kind::failed, refusal->text});
  } else if (open != nullptr && cause != Refusal::Cause::lost) {
    try {
      weigh(attempt, *open, open->step.read(std::move(answer), places));
    } catch (const Error& error) {
      open->error = fmt::format("node {}: {}", member.address.text(), error.what());
    }
  }
  ledger_.decline(attempt.id);  // Does nothing if `weigh` has completed the attempt.
  if (open != nullptr) review(attempt.piece.task, *open);
  grant(attempt.node);
}

void Dispatch::note_result(const Ledger::Attempt& attempt, const Result& result) {
  Roster::Member& member = roster_.at(attempt.node);
  reports_.note(member.address.text(), member.hello.instance, result);
  if (attempt.piece.sample || attempt.is_check) return;
  step_bytes_ = result.step_bytes;
  nested_steps_[attempt.node] = result.nested_steps;
  if (member.registration) member.registration->credit_bytes = result.credit_bytes;
}

void Dispatch::weigh(const Ledger::Attempt& attempt, OpenStep& open, Computed computed) {
  const Time now = world_.clock->now();
  if (const SampleGap* fatal = computed.find(SampleGap::Kind::fatal);
      fatal != nullptr && !attempt.piece.sample)
    throw Error(fatal->message);
  if (const SampleGap* fault = computed.find(SampleGap::Kind::machine_fault))
    return open.audit.note_fault(attempt.node, fault->message, now);
  if (!ledger_.complete(attempt.id, now)) return;
  const Roster::Member& member = roster_.at(attempt.node);
  Evidence::Findings findings = open.audit.evidence().add(
      open.step,
      {member.id, member.hello.instance, member.address.text(), standings_.is_trusted(member.id)},
      std::move(computed));
  if (!failure_) failure_ = std::move(findings.disagreement);
  for (const auto& [node, reason] : findings.lacks) {
    open.audit.note_fault(node, reason, now);
    drop(node, "it cannot read a file that another node can: " + reason);
  }
}

void Dispatch::finish(OpenStep open) {
  waited_ = {};
  const Evidence& evidence = open.audit.evidence();
  if (open.error) return open.step.fail(SampleGap::Kind::fatal, *open.error);
  // Faults count against their nodes only now that another node has computed the step. Until then,
  // the cause could have been storage that all nodes share.
  for (const auto& [node, fault] : open.audit.faults()) {
    if (!evidence.witnesses().contains(node)) strike(node, fault.reason);
  }
  standings_.note_success(evidence.authors().front().node);
  open.step.deliver(*evidence.result(), evidence.authors().front().name);
}

void Dispatch::fail_all(SampleGap::Kind kind, const std::string& reason) {
  waited_ = {};
  holding_.clear();
  for (auto& [task, open] : std::exchange(steps_, {})) {
    ledger_.set_need(task, {.answers = 0});
    open.step.fail(kind, reason);
  }
}

std::string Dispatch::describe_culprit(const Ledger::Piece& culprit) const {
  const OpenStep& open = steps_.at(culprit.task);
  return fmt::format(
      "{} brings down one node after another, last node {}; the job stops to spare the rest",
      culprit.sample ? open.step.describe_sample(*culprit.sample, &open.probe_name)
                     : open.step.describe() + ", though none of its samples alone,",
      last_death_);
}

std::string Dispatch::describe_outage(const OpenStep* open) {
  const std::int64_t seconds = wait_.count() / 1000;
  std::vector<std::string> parts{
      fmt::format("no node could take steps for {} s (--node-wait)", seconds)};
  if (open != nullptr) {
    const Evidence& evidence = open->audit.evidence();
    if (const Computed* result = evidence.result()) {
      const auto unreadable = std::ranges::find_if(
          result->failures, [](const auto& gap) { return gap && gap->is_unreadable; });
      parts = {
          fmt::format("for {} s (--node-wait), no other node could confirm what node {} found: {}",
                      seconds, evidence.authors().front().name, (*unreadable)->message)};
    }
    for (const auto& [node, fault] : open->audit.faults()) {
      if (parts.size() > kMostNamed) break;
      parts.push_back(fmt::format("node {}: {}", roster_.at(node).address.text(), fault.reason));
    }
    if (const auto suspect = ledger_.suspect(steps_.begin()->first)) {
      parts.push_back(fmt::format("{} was running alone on a node that was killed",
                                  open->step.describe_sample(*suspect, &open->probe_name)));
    }
  }
  if (std::string problems = roster_.describe_problems(); !problems.empty())
    parts.push_back(std::move(problems));
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace headrace::net
