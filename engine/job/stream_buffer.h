#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "graph/bound_node.h"
#include "graph/sampler.h"
#include "operators/operator.h"

namespace headrace {

// Stands between a job and its streams, which can be read only once and in order. It keeps their
// samples until their step is delivered, so that a step can be computed again. With several ranks
// it also reads ahead, so that each of them learns where the epoch ends before it delivers a step
// that depends on it.
//
// Take 10 samples, 2 ranks and batches of 4. For its first step rank 1 asks for samples 4 to 7. The
// buffer reads from sample 0 on, to a step and a sample per rank past those, and so meets the end.
// Rank 1 now knows that the second step is samples 8 and 9, and that its own share is sample 9.
//
// Thread-safe, but only one thread at a time may call the streams.
class StreamBuffer {
 public:
  StreamBuffer(std::int64_t batch_size, std::int64_t ranks);
  StreamBuffer(const StreamBuffer&) = delete;
  StreamBuffer& operator=(const StreamBuffer&) = delete;
  ~StreamBuffer();

  // True for an `external_source` without a count.
  static bool serves(const BoundNode& node);
  // If it serves `node`, puts the buffer in front of that node's function. The buffer must outlive
  // all calls of the new function.
  void interpose(const BoundNode& node, Resources& resources);

  // Forgets all that was read, and goes on from `position`. No stream may be in a call.
  void rewind(Position position);
  // Lets go of the samples before `position`.
  void release(Position position);
  // Of the shortest stream whose end has been met in that epoch.
  std::optional<std::int64_t> length(std::int64_t epoch) const;

 private:
  class Stream;

  std::int64_t lookahead_;
  mutable std::mutex mutex_;
  Position start_;
  std::vector<std::unique_ptr<Stream>> streams_;
};

}  // namespace headrace
