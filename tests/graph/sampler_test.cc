#include <fmt/format.h>

#include <numeric>

#include "core/random.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

SamplerOptions random_job(RandomStream& random, std::int64_t size) {
  return {.dataset_size = size,
          .order = {.shuffle = true, .seed = 3},
          .batch_size = 1 + random.below(9),
          .share = {0, 1 + random.below(7)},
          .last_batch = static_cast<LastBatch>(random.below(3))};
}

bool is_divisible(const SamplerOptions& options) {
  try {
    Sampler(options).check_divisible();
    return true;
  } catch (const GraphError& error) {
    EXPECT_THAT(error.what(), HasSubstr("choose '"));
    EXPECT_NE(options.last_batch, LastBatch::pad);
    return false;
  }
}

// Takes one step on every rank, appends the valid samples to `seen`, and returns where all stand.
Position step_all_ranks(SamplerOptions options, Position position,
                        std::vector<std::int64_t>& seen) {
  const Position next = Sampler(options).draw(position).next;
  for (; options.share.rank < options.share.world; ++options.share.rank) {
    const StepSamples draw = Sampler(options).draw(position);
    EXPECT_EQ(draw.next, next);
    EXPECT_GE(std::ssize(draw.sample_ids),
              options.last_batch == LastBatch::partial ? 1 : options.batch_size);
    EXPECT_LE(std::ssize(draw.sample_ids), options.batch_size);
    seen.insert(seen.end(), draw.sample_ids.begin(), draw.sample_ids.begin() + draw.valid_count);
  }
  return next;
}

TEST(Sampler, GivesEachSampleOnceHoweverOftenTheJobChangesShape) {
  for (int seed = 0; seed < 3000; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    RandomStream random({}, 0, seed);
    const std::int64_t size = 1 + random.below(150);
    const std::int64_t epoch = random.below(3);
    const double resume_chance = seed % 3 * 0.25;

    Position position{epoch, 0};
    std::vector<std::int64_t> seen;
    SamplerOptions options;
    while (position.epoch == epoch) {
      if (seen.empty() || random.uniform() < resume_chance) {
        options = random_job(random, size);
        position = Sampler(options).settle(position);
      }
      if (position.epoch == epoch) position = step_all_ranks(options, position, seen);
    }

    std::vector<std::int64_t> order =
        Sampler({size, {.shuffle = true, .seed = 3}, size}).draw({epoch, 0}).sample_ids;
    std::vector<std::int64_t> all(size);
    std::iota(all.begin(), all.end(), 0);
    ASSERT_TRUE(std::ranges::is_permutation(order, all));
    if (options.last_batch == LastBatch::drop) {
      ASSERT_LT(size - std::ssize(seen), options.batch_size * options.share.world);
      order.resize(seen.size());
    }
    ASSERT_EQ(seen, order);
  }
}

TEST(Sampler, SharesOutAStreamAsADatasetOfItsLength) {
  for (int seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    RandomStream random({}, 1, seed);
    const std::int64_t length = 1 + random.below(60);
    SamplerOptions options = random_job(random, length);
    options.order.shuffle = false;
    options.share.rank = random.below(options.share.world);
    const Sampler sized(options);
    options.dataset_size.reset();
    for (Position position = sized.settle({}); position.epoch == 0;) {
      StepSamples expected = sized.draw(position);
      StepSamples found = Sampler(options).draw_from_stream(position, length);
      EXPECT_THAT(found.sample_ids,
                  AllOf(SizeIs(expected.sample_ids.size()), Each(testing::Ge(position.consumed)),
                        Each(testing::Lt(length))));
      for (StepSamples* draw : {&expected, &found}) draw->sample_ids.resize(draw->valid_count);
      ASSERT_EQ(found.sample_ids, expected.sample_ids);
      ASSERT_EQ(sized.settle(found.next), expected.next);
      position = expected.next;
    }
  }
}

TEST(Sampler, PartialIsRefusedOnlyWhenNoSplitExists) {
  for (std::int64_t size = 1; size < 30; ++size) {
    for (std::int64_t world = 1; world < 7; ++world) {
      for (std::int64_t batch = 1; batch < 5; ++batch) {
        const std::int64_t fewest_steps = (size + world * batch - 1) / (world * batch);
        EXPECT_EQ(is_divisible({.dataset_size = size, .batch_size = batch, .share = {0, world}}),
                  fewest_steps * world <= size);
      }
    }
  }
}

TEST(Sampler, NeedsNoMemoryForAHugeDataset) {
  const Sampler sampler(
      {.dataset_size = limits::kSamples, .order = {.shuffle = true}, .batch_size = 2});
  const StepSamples last = sampler.draw({0, limits::kSamples - 1});
  EXPECT_THAT(last.sample_ids, SizeIs(1));
  EXPECT_EQ(last.next, (Position{1, 0}));
}

TEST(Sampler, RefusesAShardThatDoesNotExist) {
  EXPECT_THAT(error_of([] {
                return Sampler({.share = {2, 2}});
              }),
              HasSubstr("shard 2/2 does not exist"));
}

}  // namespace
}  // namespace headrace::test
