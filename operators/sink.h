#pragma once

#include <memory>

#include "graph/checkpoint.h"
#include "operators/writers/shard_writer.h"

namespace headrace {

// The side of an operator that stores samples. Its steps only encode them, on any thread and in any
// order. The engine gives the bytes of its first output to the writer in the stream's order, after
// the error policy. Its schema must say `writes_shards`.
class Sink {
 public:
  virtual ~Sink() = default;

  virtual std::unique_ptr<ShardWriter> open_shards(const JobIdentity& job) const = 0;
};

}  // namespace headrace
