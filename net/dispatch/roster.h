#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "net/dispatch/ledger.h"
#include "net/dispatch/surroundings.h"

namespace headrace::net {

// Keeps one graph registered on every listed node that can run it, as nodes come and go. A node is
// admitted only if it has the job's release and plugins, and the libraries and dataset of the other
// nodes.
class Roster {
 public:
  struct Member {
    NodeId id = 0;
    Address address{};
    std::shared_ptr<Link> link{};
    Hello hello{};
    std::optional<Registered> registration{};  // Set while it can take steps.
    std::string problem = "it has not answered yet";
    // It has been admitted, turned away or found unreachable at least once.
    bool has_answered = false;
    bool has_joined = false;  // It has been admitted at least once.
    bool is_unfit = false;    // Waiting will not help: it has another key, or lacks a label.
    bool is_listed = true;
    bool is_founder = false;  // It was listed before the job started.
    Time next_try{};
  };

  // What the job asks of a node.
  struct Terms {
    RegisterGraph graph{};
    std::vector<std::string> labels{};
    std::vector<std::string> plugins{};
  };

  struct Handlers {
    std::function<void(Member&)> joined;
    std::function<void(Member&)> leaving;  // It should finish its steps and get no more.
    std::function<void(Member&, const Closure&)> lost;
  };

  // `world` must outlive the roster.
  Roster(const Surroundings& world, Terms terms, Handlers handlers)
      : world_(&world), terms_(std::move(terms)), handlers_(std::move(handlers)) {}

  // The numeric addresses that are listed now, and why any other names could not be resolved.
  void set_addresses(const std::vector<Address>& addresses, std::string unresolved);
  void tick();
  // Hangs up on each node that is leaving, once `is_idle` says so.
  void close_leavers(const std::function<bool(const Member&)>& is_idle);
  void close_all();

  Member& at(NodeId id) { return *members_[id]; }
  bool has_ready() const;
  bool has_registering() const;
  bool all_answered() const;
  bool all_unfit() const;
  // True if more than half of the nodes that are ready or registering are ready.
  bool has_majority() const;
  // The nodes that have joined at some time and are still listed and fit. Those that are away now
  // may be expected back.
  std::set<NodeId> veterans() const;
  // Each node that is not ready, with the reason.
  std::string describe_problems() const;
  // The dataset of the first node that registered.
  std::optional<Dataset> dataset() const { return first_ ? first_->dataset : std::nullopt; }
  // Why the job must stop: a node refused the graph or differs from the others.
  const std::optional<std::string>& conflict() const { return conflict_; }
  // Call it when the job starts. From then on, a node that refuses the graph or differs is only
  // kept out, with a warning, unless `note_dissent` finds that the job may have the wrong dataset.
  void note_running() { is_running_ = true; }

 private:
  // What all nodes must have in common.
  struct Testimony {
    std::string node;
    std::vector<std::string> libraries;
    std::optional<Dataset> dataset;
  };

  void dial(Member& member);
  void greet(Member& member, const Hello& hello);
  void admit(Member& member, Body answer);
  void note_dissent(Member& member, const std::string& problem);
  void turn_away(Member& member, const std::string& problem, bool is_conflict);
  void note_closure(Member& member, const Closure& closure);

  const Surroundings* world_;
  Terms terms_;
  Handlers handlers_;
  std::vector<std::unique_ptr<Member>> members_;
  std::map<Address, Member*> by_address_;
  std::string unresolved_;
  std::optional<Testimony> first_;
  std::set<NodeId> dissenting_founders_;
  std::optional<std::string> conflict_;
  bool is_running_ = false;
};

}  // namespace headrace::net
