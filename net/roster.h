#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/node_link.h"

namespace headrace::net {

// Keeps one graph registered on every listed node that can run it, as nodes come and go. It lives
// on its loop's thread.
class Roster {
 public:
  struct Member {
    std::int64_t id = 0;
    Address address{};
    std::shared_ptr<NodeLink> link{};
    Hello hello{};
    std::optional<Registered> registration{};  // Set while it can take steps.
    std::string problem = "it has not answered yet";
    bool has_answered = false;  // In any way, at least once.
    bool is_unfit = false;      // Waiting will not help: it has another key, or lacks a label.
    bool is_listed = true;
    EventLoop::Clock::time_point next_try{};
  };

  struct Handlers {
    std::function<void(Member&)> joined;
    std::function<void(Member&)> leaving;  // It should finish its steps and get no more.
    std::function<void(Member&, const Closure&)> lost;
  };

  Roster(EventLoop& loop, const ClusterKey& key, BufferPool pool, RegisterGraph graph,
         std::vector<std::string> labels, Handlers handlers);

  // The numeric addresses that are listed now, and why any other names could not be resolved.
  void set_addresses(const std::vector<Address>& addresses, std::string unresolved);
  void tick();
  // Hangs up on each node that is leaving, once `is_idle` says so.
  void close_leavers(const std::function<bool(const Member&)>& is_idle);
  void close_all();

  Member& at(std::int64_t id) { return *members_[id]; }
  bool has_ready() const;
  bool has_registering() const;
  bool all_answered() const;
  bool all_unfit() const;
  // Each node that is not ready, with the reason.
  std::string describe_problems() const;
  // Set by the first node to register.
  const std::optional<Dataset>& dataset() const { return dataset_; }
  // The first node that refused the graph or saw other data, in words.
  const std::optional<std::string>& conflict() const { return conflict_; }
  // From now on, a conflict only keeps that node out, with a warning.
  void mark_running() { is_running_ = true; }

 private:
  void dial(Member& member);
  void greet(Member& member, const Hello& hello);
  void admit(Member& member, Body answer);
  void turn_away(Member& member, const std::string& problem, bool is_conflict);
  void note_closure(Member& member, const Closure& closure);

  EventLoop& loop_;
  ClusterKey key_;
  BufferPool pool_;
  RegisterGraph graph_;
  std::vector<std::string> labels_;
  Handlers handlers_;
  std::vector<std::unique_ptr<Member>> members_;
  std::map<Address, Member*> by_address_;
  std::string unresolved_;
  std::optional<std::string> first_name_;
  std::optional<Dataset> dataset_;
  std::optional<std::string> conflict_;
  bool is_running_ = false;
};

}  // namespace headrace::net
