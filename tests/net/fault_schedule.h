#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "tests/net/simulated_cluster.h"

namespace headrace::test {

// What a job must come through with its stream unchanged.
enum class Mishap : std::uint8_t {
  kill,
  kills_in_a_row,  // Of whichever node has the oldest step, which gets that step probed.
  freeze,
  drain,
  io_errors,
  deadline,
  stale_restart,  // A node comes back with another release, library or size of files.
  suspension,
  idle_outage,  // All nodes are away for longer than the job waits, while it wants no step.
};
inline constexpr int kMishaps = 9;

// What a job cannot come through.
enum class Doom : std::uint8_t {
  none,
  all_nodes_die,
  all_disks_fail,
  poison,
  stub_lists_first,  // The quickest node has another dataset.
  stale_contents,    // A node has other bytes in files of the same names and sizes.
};
inline constexpr int kDooms = 6;

// Words that the error of a doomed job must hold.
std::string words_of(Doom doom, const Disk& disk);

// The nodes of a cluster whose files are like those of `truth`. One of them may lack some.
std::vector<SimulatedCluster::Node> random_nodes(RandomStream& random, const Disk& truth,
                                                 std::int64_t sample_count, Doom doom);

// Schedules the faults of one run of one rank, which has just opened.
class FaultSchedule {
 public:
  // `idle` makes the consumer want nothing for so long. All must outlive the cluster's events.
  FaultSchedule(SimulatedCluster& cluster, RandomStream& random, std::function<void(Time)> idle)
      : cluster_(&cluster), random_(&random), idle_(std::move(idle)) {}

  // Counts each that strikes.
  void add_mishaps(std::array<std::int64_t, kMishaps>& counts);
  void add(Doom doom);

 private:
  void strike(Mishap mishap, std::size_t node);
  void kill_for(std::size_t node, Time absence);
  void kill_busiest(std::int64_t times);
  Time up_to(Time most) { return Time(random_->below(most.count() + 1)); }

  SimulatedCluster* cluster_;
  RandomStream* random_;
  std::function<void(Time)> idle_;
  // Five kills on one step would be taken for that step's doing.
  int kills_left_ = 4;
};

}  // namespace headrace::test
