#include "net/dispatch/ledger.h"

#include "tests/support/support.h"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;
using net::Ledger;

TEST(Ledger, AStragglerIsDuplicatedAndOnlyTheFirstAnswerCounts) {
  Ledger ledger;
  ledger.set_capacity(0, 1);
  ledger.set_capacity(1, 1);
  ledger.submit(4);
  ledger.submit(4);
  const std::vector<Ledger::Attempt> first = ledger.dispatch(0ms);
  ASSERT_THAT(first, SizeIs(2));
  EXPECT_TRUE(ledger.complete(first[1].id, 10ms));
  EXPECT_FALSE(ledger.pop_finished()) << "the older step comes first";
  EXPECT_THAT(ledger.dispatch(400ms), IsEmpty());

  const std::vector<Ledger::Attempt> copies = ledger.dispatch(600ms);
  ASSERT_THAT(copies, SizeIs(1));
  EXPECT_EQ(copies[0].piece.task, 0);
  EXPECT_NE(copies[0].node, first[0].node);
  EXPECT_TRUE(ledger.complete(copies[0].id, 610ms));
  EXPECT_FALSE(ledger.complete(first[0].id, 620ms));
  EXPECT_EQ(ledger.pop_finished(), 0);
  EXPECT_EQ(ledger.pop_finished(), 1);
}

TEST(Ledger, OnlyACrashDuringTheWorkCountsAgainstAStep) {
  Ledger ledger;
  ledger.submit(4);
  for (int node = 0; node < 20; ++node) {
    ledger.set_capacity(node, 1);
    const Ledger::Attempt attempt = ledger.dispatch(0ms).at(0);
    EXPECT_FALSE(attempt.piece.sample);
    const bool froze = node % 2 == 0;
    if (froze) ledger.started(attempt.id);
    ledger.lose(node, froze ? Ledger::Loss::blameless : Ledger::Loss::crashed);
  }
  EXPECT_FALSE(ledger.culprit());
}

// Gives the task to `node`, which then dies. Returns the sample that it was asked for, if just one.
std::optional<std::int64_t> die_on(Ledger& ledger, net::NodeId node, Ledger::Loss loss) {
  ledger.set_capacity(node, 1);
  const Ledger::Attempt attempt = ledger.dispatch(0ms).at(0);
  ledger.started(attempt.id);
  ledger.lose(node, loss);
  return attempt.piece.sample;
}

TEST(Ledger, AProbeThatCrashesIsBlamedAtOnceAndOneThatIsKilledOnlyAtLength) {
  const auto deaths_until_blame = [](Ledger::Loss loss, bool comes_back) {
    Ledger ledger;
    ledger.submit(4);
    int deaths = 0;
    for (; !ledger.culprit() && deaths < 100; ++deaths)
      die_on(ledger, comes_back ? 0 : deaths, loss);
    return deaths;
  };
  EXPECT_EQ(deaths_until_blame(Ledger::Loss::crashed, true), 3);
  EXPECT_EQ(deaths_until_blame(Ledger::Loss::killed, false), 5);
  EXPECT_EQ(deaths_until_blame(Ledger::Loss::killed, true), 12);
}

TEST(Ledger, AfterItsProbesAStepIsComputedWhole) {
  Ledger ledger;
  ledger.submit(2);
  EXPECT_EQ(die_on(ledger, 0, Ledger::Loss::killed), std::nullopt);
  EXPECT_EQ(die_on(ledger, 0, Ledger::Loss::killed), std::nullopt);
  ledger.set_capacity(0, 1);
  for (const std::int64_t sample : {0, 1}) {
    const Ledger::Attempt probe = ledger.dispatch(0ms).at(0);
    EXPECT_EQ(probe.piece.sample, sample);
    EXPECT_FALSE(ledger.complete(probe.id, 0ms));
  }
  const Ledger::Attempt whole = ledger.dispatch(0ms).at(0);
  EXPECT_EQ(whole.piece.sample, std::nullopt);
  EXPECT_TRUE(ledger.complete(whole.id, 0ms));
  EXPECT_EQ(ledger.pop_finished(), 0);
}

}  // namespace
}  // namespace headrace::test
