// The fixtures stand for what users have stored. Never change one, or a value pinned here.

#include "core/binary/envelope.h"
#include "core/file.h"
#include "formats/records/shard_index.h"
#include "storage/remote/cached_bytes.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

constexpr const char* kTwoEpochsDigest = "b15e4735e0e706250f5c36d3b08d955e";
constexpr const char* kResumedDigest = "448db0f4cfd7dd3e3088e32bbb3cbd98";

std::string fixture(const std::string& name) {
  return read_file(source_path("tests/fixtures/" + name), 1 << 20);
}

TEST(StoredFormats, Version1PipelineFileAndGraphGiveTheirStream) {
  EXPECT_EQ(digest_of(parse(fixture("pipeline-v1.yaml")), {.epochs = 2}), kTwoEpochsDigest);
  EXPECT_EQ(digest_of(deserialize(fixture("graph-v1.bin")), {.epochs = 2}), kTwoEpochsDigest);
}

TEST(StoredFormats, Version1CheckpointResumes) {
  const Checkpoint checkpoint = Checkpoint::deserialize(fixture("checkpoint-v1.bin"));
  EXPECT_EQ(checkpoint.position, (Position{1, 4}));
  EXPECT_EQ(checkpoint.samples_delivered, 14);
  EXPECT_EQ(digest_of(parse(fixture("pipeline-v1.yaml")), {.epochs = 2, .resume_from = checkpoint}),
            kResumedDigest);
}

TEST(StoredFormats, ACheckpointRecordsItsOrder) {
  const TemporaryFolder folder;
  folder.write("class/a.jpg", "a");
  folder.write("class/b.jpg", "b");
  const auto graph_with = [&](const std::vector<Keyword>& more) {
    const Registry registry = Registry::builtin();
    GraphBuilder graph(registry.schemas());
    std::vector<Keyword> keywords = {{"file_root", folder.path().string()}};
    keywords.insert(keywords.end(), more.begin(), more.end());
    graph.output("data", graph.add("readers.file", {}, keywords)["data"]);
    return graph.build(1, 0);
  };
  EXPECT_EQ(Pipeline(graph_with({{"samples_per_epoch", 5}})).checkpoint().job.order, "weighted");
  Checkpoint checkpoint = Pipeline(graph_with({})).checkpoint();
  EXPECT_EQ(checkpoint.job.order, "global");
  checkpoint.job.order = "blocks";
  EXPECT_THAT(
      error_of<CheckpointError>([&] { Pipeline(graph_with({}), {.resume_from = checkpoint}); }),
      HasSubstr(R"(have the order "blocks", and this job's have "global")"));
}

TEST(StoredFormats, RoundTrip) {
  Graph graph = parse(fixture("pipeline-v1.yaml"));
  graph.seed = UINT64_MAX;
  graph.vertices[0].where.file = "caf\xe9.yaml";
  graph.vertices[0].mergeable = false;
  EXPECT_EQ(deserialize(serialize(graph)), graph);
  const Checkpoint checkpoint{{1, "graph", "dataset", 4, "weighted"}, {5, 3}, 7};
  EXPECT_EQ(Checkpoint::deserialize(checkpoint.serialize()), checkpoint);
}

TEST(StoredFormats, AnyDamageIsNoticed) {
  const std::string whole = fixture("checkpoint-v1.bin");
  for (std::size_t index = 0; index < whole.size(); ++index) {
    std::string flipped = whole;
    flipped[index] ^= 1;
    EXPECT_THROW(Checkpoint::deserialize(flipped), CheckpointError) << index;
    EXPECT_THROW(Checkpoint::deserialize(whole.substr(0, index)), CheckpointError) << index;
  }
  std::string newer = fixture("graph-v1.bin");
  newer[8] = 99;
  EXPECT_THAT(error_of([&] { deserialize(newer); }), HasSubstr("format version 99"));
  EXPECT_THAT(error_of([&] { deserialize(whole); }), HasSubstr("not a Headrace graph"));
}

TEST(StoredFormats, CacheFilesOfVersion1Open) {
  const ShardIndex index = ShardIndex::parse(fixture("shard-index-v1.bin")).value_or(ShardIndex());
  EXPECT_EQ(index.version, "tag");
  EXPECT_EQ(index.members,
            (std::vector<ShardIndex::Member>{{512, 3, "a.cls"}, {1536, 70000, "a.jpg"}}));
  const CachedBytes cached =
      CachedBytes::parse(fixture("cached-bytes-v1.bin")).value_or(CachedBytes());
  EXPECT_EQ(cached.version + cached.bytes, "tagcontent");
  EXPECT_FALSE(ShardIndex::parse(fixture("cached-bytes-v1.bin")));
}

TEST(StoredFormats, AMalformedGraphWithAValidChecksumIsRefusedOrSound) {
  const Envelope envelope{"\x89HRGRAPH", "graph", 1};
  const std::string payload(envelope.unwrap(fixture("graph-v1.bin")));
  const SchemaSet schemas = Registry::builtin().schemas();
  int refused = 0;
  for (int seed = 0; seed < 3000; ++seed) {
    RandomStream random({}, 0, seed);
    std::string changed = payload;
    changed[random.below(std::ssize(changed))] = static_cast<char>(random.bits());
    try {
      make_plan(deserialize(envelope.wrap(changed)), schemas);
    } catch (const GraphError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace headrace::test
