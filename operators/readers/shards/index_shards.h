#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/schema.h"
#include "operators/readers/shards/shard_scanner.h"

// Indexing as a job: each shard is a sample, so the engine spreads them over threads and nodes. The
// consumer writes what they give, so nodes need no right to write.
namespace headrace {

// The graph for a vertex that reads shards, or nothing for another. It has one output.
std::optional<Graph> indexing_graph(const Vertex& reader, const SchemaSet& schemas);

// A sample of that output.
struct IndexedShard {
  // Throws Error.
  static IndexedShard parse(std::string_view sample);
  std::string serialize() const;

  std::string catalog_name{};
  Catalog catalog{};  // Of this shard alone. The first shard's has the cuts of the listings.
  bool was_current = false;
  std::vector<IndexFile> files{};  // To be stored under `index_root`, in this order.
};

}  // namespace headrace
