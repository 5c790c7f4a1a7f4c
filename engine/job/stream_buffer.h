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

// Stands between a job and its streaming sources, which can be read only once and in order. It
// keeps their samples until their step is delivered, so that a step can be computed again. With
// several ranks it also reads ahead, so that each rank learns where the epoch ends before it
// delivers a step that the end could change.
//
// Take 10 samples, 2 ranks and batches of 4. In its first step, rank 1 asks for samples 4 to 7. The
// buffer reads from sample 0 on, and tries to stay 10 samples ahead: one step of both ranks, plus
// one sample per rank. So it meets the end. Rank 1 now knows that the second step is samples 8 and
// 9, and that its own share of that is sample 9.
//
// Thread-safe, except that only one thread at a time may call the functions that `interpose` makes.
class StreamBuffer {
 public:
  StreamBuffer(std::int64_t batch_size, std::int64_t ranks);
  StreamBuffer(const StreamBuffer&) = delete;
  StreamBuffer& operator=(const StreamBuffer&) = delete;
  ~StreamBuffer();

  // True for an `external_source` without a count.
  static bool serves(const BoundNode& node);
  // If the buffer serves this vertex, replaces the vertex's function in `resources` by one that
  // reads through the buffer. The buffer must outlive all calls of the new function.
  void interpose(const BoundNode& node, Resources& resources);

  // Forgets all that was read, and goes on from `position`. No source may be in a call meanwhile.
  void rewind(Position position);
  // Lets go of the samples before `position`.
  void release(Position position);
  // The length of that epoch, if a source has met its end. If several have, the shortest counts.
  std::optional<std::int64_t> length(std::int64_t epoch) const;

 private:
  class Stream;

  std::int64_t lookahead_;
  mutable std::mutex mutex_;
  Position start_;
  std::vector<std::unique_ptr<Stream>> streams_;
};

}  // namespace headrace
