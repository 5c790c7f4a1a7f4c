#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/epoch_order.h"

namespace headrace {

// What a source has found.
struct Dataset {
  // The samples in an epoch. Without a size it is a stream, which is asked for its samples in
  // order, one at a time, until it ends.
  std::optional<std::int64_t> size{};
  EpochOrder order{};
  // A reader gives one, of its paths and labels; a remote graph gives those of all its readers.
  std::vector<std::string> fingerprints{""};
  std::vector<std::string> class_names{};  // By label.
  std::int64_t ignored_entries = 0;        // Hidden, or matching no filter.
  // If Resources::proves_contents: a hash of the records' sizes too, by which nodes show that they
  // hold the same data. No checkpoint holds it, so a file can be repaired between runs.
  std::string content_proof{};
};

// The side of an operator that samples start from. It decides what an epoch is.
class Source {
 public:
  virtual ~Source() = default;

  virtual const Dataset& dataset() const = 0;
  // Such as its file, or empty. It is asked without running the sample, which may crash.
  virtual std::string sample_name(std::int64_t /*sample_id*/) const { return ""; }
  // True if its samples come from a server, so that more steps must be under way to hide the wait.
  virtual bool is_remote() const { return false; }
};

}  // namespace headrace
