#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "graph/sampler.h"

namespace headrace {

// What must stay the same for a saved position to refer to the same samples.
struct JobIdentity {
  std::uint64_t seed = 0;
  std::string graph_fingerprint{};
  std::string dataset_fingerprint{};
  std::int64_t dataset_size = 0;  // 0 without a dataset.
  // EpochOrder::name. Empty in a checkpoint of release 0.1, whose graph alone decided the order.
  std::string order{};

  bool operator==(const JobIdentity&) const = default;
};

// Resumes a job on any number of ranks, at any batch size. Its functions throw CheckpointError, or
// MachineError if the machine fails to read or write the file.
struct Checkpoint {
  JobIdentity job{};
  Position position{};
  std::int64_t samples_delivered = 0;  // By the rank that took the checkpoint, in all its runs.

  std::string serialize() const;
  static Checkpoint deserialize(std::string_view bytes);

  // Atomic.
  void save(const std::filesystem::path& path) const;
  static Checkpoint load(const std::filesystem::path& path);

  // Throws an error that says what changed, unless this checkpoint belongs to `current`.
  void check_matches(const JobIdentity& current) const;

  bool operator==(const Checkpoint&) const = default;
};

}  // namespace headrace
