#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/epoch_order.h"

namespace headrace {

// What a source has found.
struct Dataset {
  // The number of samples in an epoch. Without a size, this is a streaming source, which is asked
  // for its samples in order, one at a time, until it ends.
  std::optional<std::int64_t> size{};
  EpochOrder order{};
  // Hashes that identify the data, so that a checkpoint does not resume on other data. A reader
  // gives one, such as that of its relative paths and labels. A part gives those of all its
  // readers.
  std::vector<std::string> fingerprints{""};
  std::vector<std::string> class_names{};  // By label.
  std::int64_t ignored_entries = 0;        // The files and folders that the listing left out.
  // Set only if Resources::proves_contents. Nodes compare this hash to show that they hold the same
  // data, so unlike a fingerprint it also covers the sizes of records. Checkpoints do not hold it,
  // so that a file can be repaired between runs.
  std::string content_proof{};
};

// The interface of an operator that samples start from, such as a reader. It decides how long an
// epoch is, and in which order its samples come.
class Source {
 public:
  virtual ~Source() = default;

  virtual const Dataset& dataset() const = 0;
  // Returns a name for the sample, such as its file, or an empty string. A node sends this before
  // it computes the sample, so that the consumer can name a sample that crashes nodes.
  virtual std::string sample_name(std::int64_t /*sample_id*/) const { return ""; }
  // True if its samples come from a server, so that more steps must be under way to hide the wait.
  virtual bool is_remote() const { return false; }
};

}  // namespace headrace
