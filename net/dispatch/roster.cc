#include "net/dispatch/roster.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/version.h"

namespace headrace::net {
namespace {

constexpr std::chrono::milliseconds kRetryInterval(250);
constexpr std::chrono::seconds kFailedRetryInterval(1);
constexpr std::chrono::seconds kUnfitRetryInterval(10);
constexpr std::size_t kMostNodesNamed = 20;

std::string describe(const std::optional<Dataset>& dataset) {
  if (!dataset) return "no dataset";
  return fmt::format("{} samples with fingerprint {}", dataset->size.value_or(0),
                     fmt::join(dataset->fingerprints, " "));
}

std::string content_proof(const std::optional<Dataset>& dataset) {
  return dataset ? dataset->content_proof : "";
}

// The entries of `ours` that `theirs` lacks.
std::string describe_only(std::vector<std::string> ours, const std::vector<std::string>& theirs) {
  std::erase_if(ours, [&](const std::string& entry) { return std::ranges::count(theirs, entry); });
  return ours.empty() ? "none" : fmt::format("{}", fmt::join(ours, ", "));
}

}  // namespace

void Roster::set_addresses(const std::vector<Address>& addresses, std::string unresolved) {
  unresolved_ = std::move(unresolved);
  // While any name fails to resolve, no node is taken off the list, since it may be one of that
  // name's addresses.
  for (const auto& member : members_) member->is_listed = member->is_listed && !unresolved_.empty();
  for (const Address& address : addresses) {
    Member*& member = by_address_[address];
    if (member == nullptr)
      member =
          members_.emplace_back(new Member{.id = std::ssize(members_), .address = address}).get();
    member->is_listed = true;
    member->is_founder = member->is_founder || !is_running_;
  }
  for (const auto& member : members_) {
    if (member->is_listed || !member->registration) continue;
    member->problem = "it is no longer listed";
    handlers_.leaving(*member);
  }
  tick();
}

void Roster::tick() {
  for (const auto& member : members_) {
    if (const auto link = member->link) link->tick();
    if (!member->link && member->is_listed && member->next_try <= world_->clock->now())
      dial(*member);
  }
}

void Roster::close_leavers(const std::function<bool(const Member&)>& is_idle) {
  for (const auto& member : members_) {
    if (!member->registration || member->problem.empty() || !is_idle(*member)) continue;
    world_->inform(fmt::format("node {} left: {}", member->address.text(), member->problem));
    std::shared_ptr(member->link)->close({Closure::Kind::left, member->problem});
  }
}

void Roster::close_all() {
  for (const auto& member : members_) {
    if (const auto link = member->link) link->close({Closure::Kind::left, "the job ended"});
  }
}

void Roster::dial(Member& member) {
  member.link = world_->dial(
      member.address,
      {.greeted = [this, &member](const Hello& hello) { greet(member, hello); },
       .draining =
           [this, &member] {
             member.problem = "it is shutting down";
             handlers_.leaving(member);
           },
       .closed = [this, &member](const Closure& closure) { note_closure(member, closure); }});
}

void Roster::greet(Member& member, const Hello& hello) {
  for (const std::string& label : terms_.labels) {
    if (std::ranges::count(hello.labels, label) == 0)
      return turn_away(member, fmt::format("it lacks the label '{}'", label), false);
  }
  for (const auto& other : members_) {
    if (other->link && other->hello.instance == hello.instance)
      return turn_away(member, "it is the same node as " + other->address.text(), false);
  }
  if (hello.release != kVersion) {
    return turn_away(
        member, fmt::format("it runs Headrace {}, and this job {}", hello.release, kVersion), true);
  }
  member.hello = hello;
  member.problem = "it is still listing the dataset";
  member.link->request(terms_.graph, kRegisterDeadline,
                       [this, &member](Body answer) { admit(member, std::move(answer)); });
}

void Roster::admit(Member& member, Body answer) {
  if (const auto* refusal = std::get_if<Refusal>(&answer)) {
    if (refusal->cause == Refusal::Cause::bad_graph) return turn_away(member, refusal->text, true);
    if (const auto link = member.link) link->close({Closure::Kind::failed, refusal->text});
    return;
  }
  auto& registered = std::get<Registered>(answer);
  if (registered.plugins != terms_.plugins) {
    return turn_away(member,
                     fmt::format("it has a different plugin ({}) than this job ({})",
                                 describe_only(registered.plugins, terms_.plugins),
                                 describe_only(terms_.plugins, registered.plugins)),
                     true);
  }
  if (!first_) first_ = {member.address.text(), member.hello.libraries, registered.dataset};
  const auto& [head, libraries, dataset] = *first_;
  if (member.hello.libraries != libraries) {
    return note_dissent(member, fmt::format("it has different libraries ({}) than node {} ({})",
                                            describe_only(member.hello.libraries, libraries), head,
                                            describe_only(libraries, member.hello.libraries)));
  }
  if (describe(registered.dataset) != describe(dataset)) {
    return note_dissent(member, fmt::format("it sees a different dataset ({}) than node {} ({})",
                                            describe(registered.dataset), head, describe(dataset)));
  }
  if (content_proof(registered.dataset) != content_proof(dataset)) {
    return note_dissent(
        member, fmt::format("it sees a different dataset than node {}: the names are the same, but "
                            "files are missing, or differ in size or content",
                            head));
  }
  if (is_running_) world_->inform(fmt::format("node {} joined", member.address.text()));
  member.registration = std::move(registered);
  member.problem.clear();
  member.has_answered = true;
  member.has_joined = true;
  member.is_unfit = false;
  handlers_.joined(member);
}

// Turns away a node whose libraries or dataset differ. If it was listed from the start and was only
// slow, it has as much say as those that were quicker. So once such nodes are as many as those that
// have joined, the job stops, since it may have started on the wrong copy.
void Roster::note_dissent(Member& member, const std::string& problem) {
  if (member.is_founder && !member.has_joined) {
    dissenting_founders_.insert(member.id);
    const auto agreeing =
        std::ranges::count_if(members_, [](const auto& other) { return other->has_joined; });
    if (std::ssize(dissenting_founders_) >= agreeing && !conflict_)
      conflict_ = fmt::format("node {}: {}", member.address.text(), problem);
  }
  turn_away(member, problem, true);
}

void Roster::turn_away(Member& member, const std::string& problem, bool is_conflict) {
  const std::string message = fmt::format("node {}: {}", member.address.text(), problem);
  if (is_conflict && !is_running_ && !conflict_) conflict_ = message;
  if (is_conflict && !conflict_ && !member.is_unfit)
    world_->warn(message + "; going on without it");
  member.problem = problem;
  member.is_unfit = true;
  std::shared_ptr(member.link)->close({Closure::Kind::left, problem});
}

void Roster::note_closure(Member& member, const Closure& closure) {
  const bool by_us = closure.kind == Closure::Kind::left;
  if (member.registration && !by_us)
    world_->warn(fmt::format("lost node {}: {}", member.address.text(), closure.reason));
  if (!by_us) {
    member.problem = closure.reason;
    member.is_unfit = closure.kind == Closure::Kind::wrong_key;
  }
  member.has_answered = true;
  member.link.reset();
  member.hello = {};
  member.registration.reset();
  const Time pause = closure.kind == Closure::Kind::failed ? kFailedRetryInterval : kRetryInterval;
  member.next_try = world_->clock->now() + (member.is_unfit ? kUnfitRetryInterval : pause);
  handlers_.lost(member, closure);
}

bool Roster::has_ready() const {
  return std::ranges::any_of(members_,
                             [](const auto& member) { return member->registration.has_value(); });
}

bool Roster::has_registering() const {
  return std::ranges::any_of(members_, [](const auto& member) {
    return member->hello.instance != 0 && !member->registration;
  });
}

bool Roster::all_answered() const {
  return std::ranges::all_of(members_, [](const auto& member) { return member->has_answered; });
}

bool Roster::all_unfit() const {
  return !members_.empty() && unresolved_.empty() &&
         std::ranges::all_of(members_, [](const auto& member) { return member->is_unfit; });
}

bool Roster::has_majority() const {
  std::int64_t lead = 0;
  for (const auto& member : members_) {
    if (member->hello.instance != 0) lead += member->registration ? 1 : -1;
  }
  return lead > 0;
}

std::set<NodeId> Roster::veterans() const {
  std::set<NodeId> ids;
  for (const auto& member : members_) {
    if (member->has_joined && member->is_listed && !member->is_unfit) ids.insert(member->id);
  }
  return ids;
}

std::string Roster::describe_problems() const {
  std::vector<std::string> problems;
  if (!unresolved_.empty()) problems.push_back(unresolved_);
  for (const auto& member : members_) {
    if (!member->registration)
      problems.push_back(fmt::format("node {}: {}", member->address.text(), member->problem));
  }
  if (const std::size_t count = problems.size(); count > kMostNodesNamed) {
    problems.resize(kMostNodesNamed);
    problems.push_back(fmt::format("and {} more", count - kMostNodesNamed));
  }
  return fmt::format("{}", fmt::join(problems, "; "));
}

}  // namespace headrace::net
