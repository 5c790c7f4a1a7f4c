#pragma once

#include <atomic>

#include "core/error.h"

namespace headrace {

// Every loop that grows with a dataset calls `check`, so that Ctrl-C never waits for a listing.
class Cancellation {
 public:
  Cancellation() = default;
  // `flag` may be null.
  explicit Cancellation(const std::atomic<bool>* flag) : flag_(flag) {}

  void check() const {
    if (flag_ != nullptr && flag_->load(std::memory_order_relaxed))
      throw Error("the listing was cancelled");
  }

 private:
  const std::atomic<bool>* flag_ = nullptr;
};

}  // namespace headrace
