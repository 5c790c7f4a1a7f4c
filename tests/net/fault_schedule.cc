#include "tests/net/fault_schedule.h"

#include <fmt/format.h>

namespace headrace::test {

using namespace std::chrono_literals;

std::string words_of(Doom doom, const Disk& disk) {
  switch (doom) {
    case Doom::all_nodes_die:
      return "no node could take steps";
    case Doom::all_disks_fail:
      return "Input/output error";
    case Doom::poison:
      return fmt::format("{0}.bin (sample {0}) brings down", disk.poison);
    case Doom::stub_lists_first:
      return "different dataset";
    case Doom::stale_contents:
      return "disagree on";
    case Doom::none:
      break;
  }
  return "";
}

std::vector<SimulatedCluster::Node> random_nodes(RandomStream& random, const Disk& truth,
                                                 std::int64_t sample_count, Doom doom) {
  const bool needs_two = doom == Doom::stub_lists_first || doom == Doom::stale_contents;
  std::vector<SimulatedCluster::Node> nodes((needs_two ? 2 : 1) + random.below(4));
  for (SimulatedCluster::Node& node : nodes)
    node = {truth, Time(20 + random.below(150)), Time(random.below(300))};
  // Node 0 is always sound, so that there is one to be right.
  if (nodes.size() == 1) return nodes;
  SimulatedCluster::Node& odd = nodes[1 + random.below(std::ssize(nodes) - 1)];
  if (doom == Doom::stub_lists_first) {
    for (SimulatedCluster::Node& node : nodes) node.listing_time += Time(random.below(100'000));
    odd.listing_time = {};
    odd.other_contents = "a stub";
  } else if (doom == Doom::stale_contents) {
    odd.disk.is_stale = true;
  } else if (doom == Doom::none && random.below(3) == 0) {
    for (std::int64_t lost = 1 + random.below(sample_count); lost > 0; --lost)
      odd.disk.missing.insert(random.below(sample_count));
  }
  return nodes;
}

void FaultSchedule::add_mishaps(std::array<std::int64_t, kMishaps>& counts) {
  for (std::int64_t more = random_->below(5); more > 0; --more) {
    const auto mishap = static_cast<Mishap>(random_->below(kMishaps));
    cluster_->after(up_to(600ms), [this, mishap, &counts] {
      ++counts.at(static_cast<std::size_t>(mishap));
      strike(mishap, random_->below(std::ssize(cluster_->nodes())));
    });
  }
}

void FaultSchedule::strike(Mishap mishap, std::size_t node) {
  SimulatedCluster::Node& state = cluster_->nodes()[node];
  switch (mishap) {
    case Mishap::kill:
      return kill_for(node, up_to(2s));
    case Mishap::kills_in_a_row:
      return kill_busiest(2 + random_->below(3));
    case Mishap::freeze:
      state.frozen_until = cluster_->now() + up_to(6s);
      return;
    case Mishap::drain:
      if (kills_left_ == 0 || !state.is_up) return;
      cluster_->drain(node);
      --kills_left_;
      return cluster_->after(up_to(1s), [this, node] {
        ++kills_left_;
        kill_for(node, up_to(1s));
      });
    case Mishap::io_errors:
      state.disk.is_failing = true;
      return cluster_->after(up_to(4s), [&state] { state.disk.is_failing = false; });
    case Mishap::deadline:
      return cluster_->hang_up(node, {net::Closure::Kind::failed, "it missed the deadline"});
    case Mishap::stale_restart:
      if (node == 0 || kills_left_ == 0) return;
      kill_for(node, up_to(300ms));
      state.disk.is_stale = true;
      *std::array{&state.other_release, &state.other_library, &state.other_contents}.at(
          random_->below(3)) = "older";
      return;
    case Mishap::suspension:
      return cluster_->suspend_client(up_to(random_->below(2) == 0 ? Time(20s) : Time(1h)));
    case Mishap::idle_outage:
      if (kills_left_ == 0) return;
      idle_(SimulatedCluster::kNodeWait + 8s);
      for (std::size_t each = 0; each < cluster_->nodes().size(); ++each) {
        cluster_->kill(each);
        cluster_->after(SimulatedCluster::kNodeWait + 5s,
                        [this, each] { cluster_->restart(each); });
      }
      kills_left_ = 0;
      return;
  }
}

void FaultSchedule::kill_for(std::size_t node, Time absence) {
  if (kills_left_ == 0 || !cluster_->nodes()[node].is_up) return;
  --kills_left_;
  cluster_->kill(node);
  cluster_->after(absence, [this, node] { cluster_->restart(node); });
}

void FaultSchedule::kill_busiest(std::int64_t times) {
  const std::optional<std::size_t> node = cluster_->busiest();
  if (node) kill_for(*node, up_to(200ms));
  if (node) --times;
  if (times > 0 && kills_left_ > 0)
    cluster_->after(node ? 15ms : 40ms, [this, times] { kill_busiest(times); });
}

void FaultSchedule::add(Doom doom) {
  cluster_->after(up_to(100ms), [this, doom] {
    for (std::size_t node = 0; node < cluster_->nodes().size(); ++node) {
      if (doom == Doom::all_nodes_die) cluster_->kill(node);
      if (doom == Doom::all_disks_fail) cluster_->nodes()[node].disk.is_failing = true;
    }
  });
}

}  // namespace headrace::test
