#pragma once

#include <memory>

#include "graph/sampler.h"
#include "operators/registry.h"

namespace headrace {

// The readers that a node holds, so that it lists and keeps a dataset once for all ranks of a job.
//
// A graph shares a reader of the same arguments, whatever its seed and batch size, if that is still
// listing, or if only other ranks of the same number of ranks are using it. So a second rank 0 is
// taken for a new job, and lists again: the files may have changed since. Thread-safe.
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

    // `registry` with its built-in readers made through this loan.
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
