#pragma once

#include <cstdint>
#include <set>

#include "core/random.h"
#include "graph/graph.h"
#include "operators/registry.h"

namespace headrace::test {

// The dataset as one machine sees it.
struct Disk {
  std::set<std::int64_t> torn{};     // Files that do not decode.
  std::set<std::int64_t> missing{};  // Files that are not there.
  std::int64_t poison = -1;          // Reading it crashes the machine.
  bool is_failing = false;           // Every read gives an I/O error.
  bool is_stale = false;             // Every file has other bytes, of the same size.
  bool has_met_poison = false;
};

// The built-in operators and `readers.simulated`, which reads the disk that `mounted` points to at
// the time. That must outlive the registry.
Registry registry_with_disk(Disk* const& mounted);

// A graph over `count` samples of that reader, with operators that mix a batch, conditionals,
// random draws, and operators placed so as to cut it into several parts. Some samples divide by
// zero, if `has_bad_samples`.
Graph random_mixing_graph(const SchemaSet& schemas, RandomStream& random, std::int64_t count,
                          bool has_bad_samples);

}  // namespace headrace::test
