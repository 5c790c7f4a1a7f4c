#include <fmt/format.h>

#include <deque>
#include <future>

#include "actors/pipeline.h"
#include "core/system/text.h"
#include "graph/serialize.h"
#include "operators/readers/shards/index_progress.h"
#include "operators/readers/shards/index_shards.h"
#include "tools/cli/commands.h"

namespace headrace::cli {
namespace {

// A server takes a while over each file.
constexpr std::size_t kShardsWrittenAtOnce = 16;

// Stores what a job of `indexing_graph` gives. The catalog comes last, so a run that is cut short
// leaves only whole shards, which the next one keeps.
class IndexWriter {
 public:
  // `root` is empty if the job stores into the cache itself.
  explicit IndexWriter(std::string root) : root_(std::move(root)) {}

  void add(IndexedShard shard) {
    if (shard.was_current) ++kept_count;
    catalog_name_ = shard.catalog_name;
    std::ranges::move(shard.catalog.shards, std::back_inserter(catalog_.shards));
    std::ranges::move(shard.catalog.listing_cuts, std::back_inserter(catalog_.listing_cuts));
    if (shard.files.empty()) return;
    wait_for_all_but(kShardsWrittenAtOnce - 1);
    writes_.push_back(std::async(std::launch::async, [this, files = std::move(shard.files)] {
      for (const auto& [name, bytes] : files) write(name, bytes);
    }));
  }

  void wait_for_all_but(std::size_t count) {
    for (; writes_.size() > count; writes_.pop_front()) writes_.front().get();
  }

  void write_catalog() {
    if (!root_.empty()) write(catalog_name_, catalog_.serialize());
  }

  std::int64_t kept_count = 0;

 private:
  void write(const std::string& name, std::string_view bytes) const {
    storage_.write(storage_.locate(join_location(root_, name)), bytes);
  }

  std::string root_;
  Storage storage_;
  std::string catalog_name_;
  Catalog catalog_;
  std::deque<std::future<void>> writes_;  // Last, since its destructor waits for them.
};

void index_reader(Graph graph, const Vertex& reader, const PipelineRequest& request) {
  const auto given = reader.arguments.find("index_root");
  std::string root = given == reader.arguments.end() ? "" : given->second.get<std::string>();
  RunOptions options = request.options;
  if (root.empty() && !options.cluster.nodes.empty())
    throw GraphError(reader.describe() + ": needs argument 'index_root' to be indexed on nodes");
  if (is_on_hub(root))
    throw GraphError(reader.describe() + ": 'index_root' on the Hub cannot be written");
  // So that nodes look where this process writes.
  if (!root.empty() && !is_url(root))
    graph.vertices[0].arguments["index_root"] = root = std::filesystem::absolute(root).string();
  options.on_error = OnError::skip;
  options.max_errors = INT64_MAX;
  options.is_audit = true;
  options.cluster.audit_share = 0;
  Pipeline pipeline(std::move(graph), options, request.registry);
  const std::int64_t count = pipeline.dataset()->size.value();
  IndexProgress progress(reader.describe(), count);
  IndexWriter writer(root);
  for (const StepResult& step : pipeline) {
    writer.add(IndexedShard::parse(step["index"][0].chars()));
    progress.count_one();
  }
  writer.wait_for_all_but(0);
  for (const PassedOver& shard : pipeline.passed_over())
    fmt::print("bad: {}\n", printable(shard.message));
  if (!pipeline.passed_over().empty()) {
    throw SampleError(
        fmt::format("{} of {} shards are bad; mend them or leave them out, and run this again",
                    pipeline.passed_over().size(), count));
  }
  writer.write_catalog();
  fmt::print("{}: indexed {} shard(s) into {}, and {} were current\n", printable(reader.name),
             count - writer.kept_count, root.empty() ? "the cache" : printable(root),
             writer.kept_count);
}

// Returns how many readers it has indexed.
int index_readers(const Graph& graph, const PipelineRequest& request) {
  const SchemaSet& schemas = request.registry.schemas();
  int count = 0;
  for (const Vertex& vertex : graph.vertices) {
    if (schemas.role_of(vertex) == Role::remote_part)
      count += index_readers(deserialize(vertex.arguments.at("graph").get<std::string>()), request);
    if (std::optional<Graph> job = indexing_graph(vertex, schemas)) {
      index_reader(*std::move(job), vertex, request);
      ++count;
    }
  }
  return count;
}

}  // namespace

void index(const PipelineRequest& pipeline) {
  const Graph graph = pipeline.load();
  pipeline.plan(graph);
  if (index_readers(graph, pipeline) == 0)
    fmt::print("{}: none of its readers needs an index\n", printable(pipeline.path));
}

}  // namespace headrace::cli
