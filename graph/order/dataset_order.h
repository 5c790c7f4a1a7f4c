#pragma once

#include <cstdint>
#include <optional>

#include "graph/epoch_order.h"
#include "graph/order/epoch_draw.h"

namespace headrace {

// Chooses a dataset's EpochOrder, and turns sample ids into records. It stays with the reader,
// while the EpochOrder goes to the consumer. graph/epoch_order.h has an example.
class DatasetOrder {
 public:
  // What the reader has found, and what its arguments ask for.
  struct Request {
    std::int64_t record_count = 0;
    bool shuffle = false;
    std::optional<std::int64_t> samples_per_epoch{};
    Weights weights{};
  };

  DatasetOrder() = default;
  // Throws GraphError unless the weights add up to a positive number.
  explicit DatasetOrder(Request request);

  const EpochOrder& epoch_order() const { return order_; }
  std::int64_t samples_per_epoch() const { return samples_per_epoch_; }

  // The seed is given here because jobs with different seeds share a reader on a node.
  std::int64_t record_of(std::uint64_t seed, std::int64_t epoch, std::int64_t sample_id) const;

 private:
  EpochOrder order_;
  std::int64_t samples_per_epoch_ = 0;
  std::optional<EpochDraw> draw_;  // Only for a weighted order.
};

}  // namespace headrace
