#pragma once

#include <memory>

#include "graph/checkpoint.h"
#include "operators/writers/shard_writer.h"

namespace headrace {

// The interface of an operator that stores samples. The operator's steps only encode them, on any
// thread and in any order. After the error policy, the engine passes the bytes of its first output
// to the ShardWriter, in the stream's order. Its schema must set `writes_shards`.
class Sink {
 public:
  virtual ~Sink() = default;

  virtual std::unique_ptr<ShardWriter> open_shards(const JobIdentity& job) const = 0;
};

}  // namespace headrace
