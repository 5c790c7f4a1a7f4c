#include "net/ledger.h"

#include "tests/support.h"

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
    ledger.lose(node, !froze);
  }
  EXPECT_FALSE(ledger.culprit());
}

}  // namespace
}  // namespace headrace::test
