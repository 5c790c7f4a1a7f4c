#include "actors/node/node_listings.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>

namespace headrace {
namespace {

// A shared reader. It owns the vertex and the flag that the reader refers to, since it may outlive
// the graph that made it. The table's mutex guards all members except `cancelled`.
struct Listing {
  explicit Listing(BoundNode listed) : node(std::move(listed)) {}

  bool is_ready() const { return reader || error; }

  const BoundNode node;
  std::atomic<bool> cancelled = false;
  std::unique_ptr<const StepOperator> reader;
  std::exception_ptr error;
  std::map<const void*, RankShare> borrowers;
};

class BorrowedReader final : public StepOperator {
 public:
  explicit BorrowedReader(std::shared_ptr<const Listing> listing) : listing_(std::move(listing)) {}

  void run_step(const StepContext& step, StepDone done) const override {
    listing_->reader->run_step(step, std::move(done));
  }
  const Source* as_source() const override { return listing_->reader->as_source(); }

 private:
  std::shared_ptr<const Listing> listing_;
};

bool lists_the_same(const BoundNode& one, const BoundNode& other) {
  const auto without_seed = [](const BoundNode& bound) {
    auto arguments = bound.vertex.arguments;
    arguments.erase("seed");
    return arguments;
  };
  return one.vertex.op == other.vertex.op && one.outputs == other.outputs &&
         without_seed(one) == without_seed(other);
}

bool may_join(const Listing& listing, RankShare share) {
  const auto is_other_rank = [&](const auto& borrower) {
    return borrower.second.world == share.world && borrower.second.rank != share.rank;
  };
  return !listing.is_ready() ||
         (!listing.error && std::ranges::all_of(listing.borrowers, is_other_rank));
}

}  // namespace

struct NodeListings::Table {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::shared_ptr<Listing>> listings;  // Those that have borrowers, newest first.
};

struct NodeListings::Loan::Borrower {
  std::unique_ptr<StepOperator> borrow(const Registry::Factory& make, const BoundNode& node,
                                       Resources resources) {
    std::unique_lock lock(table->mutex);
    if (has_left) throw Error("the graph was released");
    const auto found = std::ranges::find_if(table->listings, [&](const auto& held) {
      return lists_the_same(held->node, node) && may_join(*held, share);
    });
    const bool is_new = found == table->listings.end();
    const std::shared_ptr<Listing> listing = is_new ? std::make_shared<Listing>(node) : *found;
    listing->borrowers[this] = share;
    if (is_new) {
      table->listings.insert(table->listings.begin(), listing);
      resources.cancelled = &listing->cancelled;
      lock.unlock();
      std::unique_ptr<StepOperator> reader;
      std::exception_ptr error;
      try {
        reader = make(listing->node, resources);
      } catch (...) {
        error = std::current_exception();
      }
      lock.lock();
      listing->reader = std::move(reader);
      listing->error = error;
      table->changed.notify_all();
    }
    table->changed.wait(lock, [&] { return listing->is_ready() || has_left; });
    if (has_left) throw Error("the graph was released");
    if (listing->error) std::rethrow_exception(listing->error);
    return std::make_unique<BorrowedReader>(listing);
  }

  std::shared_ptr<Table> table;
  RankShare share;
  bool has_left = false;
};

NodeListings::NodeListings() : table_(std::make_shared<Table>()) {}

NodeListings::Loan::Loan(const NodeListings& listings, RankShare share)
    : borrower_(std::make_shared<Borrower>(Borrower{listings.table_, share})) {}

NodeListings::Loan::~Loan() {
  Table& table = *borrower_->table;
  const std::scoped_lock lock(table.mutex);
  borrower_->has_left = true;
  for (const auto& listing : table.listings) {
    listing->borrowers.erase(borrower_.get());
    listing->cancelled = listing->borrowers.empty();
  }
  std::erase_if(table.listings, [](const auto& listing) { return listing->borrowers.empty(); });
  table.changed.notify_all();
}

// Two kinds of reader are not shared. A light one has nothing to list. A plugin's might keep the
// seed that it was made with, which would be wrong for another graph.
Registry NodeListings::Loan::lend_to(Registry registry) const {
  for (const std::string& op : registry.schemas().names()) {
    const Schema& schema = *registry.schemas().at(op);
    if (schema.role != Role::reader || schema.light || !schema.plugin_digest.empty() ||
        schema.reach != Reach::nodes)
      continue;
    Registry::Factory& factory = registry.factory_of(op);
    factory = [make = factory, borrower = borrower_](const BoundNode& node,
                                                     const Resources& resources) {
      return borrower->borrow(make, node, resources);
    };
  }
  return registry;
}

}  // namespace headrace
