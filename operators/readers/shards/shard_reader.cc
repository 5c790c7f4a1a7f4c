#include "operators/readers/shards/shard_reader.h"

#include <fmt/format.h>

#include "operators/readers/row_filter.h"

namespace headrace {

Reader::Contents ShardReader::contents_with(const std::vector<std::int64_t>& counts) {
  Contents contents{.fingerprint = shards_.fingerprint(),
                    .has_urls = shards_.has_urls(),
                    .lengths = shards_.take_lengths(),
                    .ignored_entries = shards_.ignored_entries()};
  std::vector<std::int64_t> of_paths(node().list<std::string>("paths").size());
  for (std::size_t shard = 0; shard < counts.size(); ++shard) {
    contents.count += counts[shard];
    of_paths[shards_.path_of(shard)] += counts[shard];
  }
  if (node().has("weights"))
    contents.weights = weigh_runs(of_paths, node().list<double>("weights"));
  return contents;
}

Reader::Contents ShardReader::contents_of_rows() {
  std::vector<std::int64_t> counts(shards_.size());
  for (std::size_t shard = 0; shard < counts.size(); ++shard)
    counts[shard] = shards_.summary(shard).row_count;
  Contents contents = contents_with(counts);
  if (node().has("shuffle_window"))
    contents.blocks = {shards_.row_ends(), node().integer("shuffle_window")};
  return contents;
}

void ShardReader::check_names_exist(
    const std::function<bool(std::string_view, std::size_t)>& has) const {
  const RowFilter filter(node());
  for (std::size_t name = 0; name < filter.names().size(); ++name) {
    std::size_t shard = 0;
    while (shard < shards_.size() && !has(shards_.summary(shard).findings, name)) ++shard;
    if (shard == shards_.size()) {
      throw GraphError(
          fmt::format("no sample has '{}', which `where` or `bucket_by` names; a text needs quotes",
                      filter.names()[name]));
    }
  }
}

}  // namespace headrace
