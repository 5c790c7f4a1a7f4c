#pragma once

#include <memory>

#include "graph/sampler.h"
#include "operators/registry.h"

namespace headrace {

// The readers that a node holds, so that it lists and keeps a dataset once for all ranks of a job.
//
// A new graph looks for a reader with the same arguments. Seeds and batch sizes may differ. It
// shares that reader if the reader is still listing, or if all graphs that use it look like other
// ranks of the same job: they have the same number of ranks, but another rank. So a second rank 0
// is taken for a new job, and lists the dataset again, since the files may have changed.
// Thread-safe.
class NodeListings {
  struct Table;

 public:
  // One graph's use of the readers.
  class Loan {
   public:
    Loan(const NodeListings& listings, RankShare share);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    // Cancels the listings and reads that no other graph is waiting for. The graph's readers stay
    // valid for as long as it keeps them.
    ~Loan();

    // Returns `registry` with the factories of its built-in readers wrapped, so that they share
    // readers through this loan.
    Registry lend_to(Registry registry) const;

   private:
    struct Borrower;
    std::shared_ptr<Borrower> borrower_;
  };

  NodeListings();

 private:
  std::shared_ptr<Table> table_;
};

}  // namespace headrace
