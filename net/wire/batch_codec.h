#pragma once

#include "core/binary/capnp_message.h"
#include "net/wire/frame.h"
#include "net/wire/protocol.capnp.h"

// Batches in a frame. For source files only, since it shows Cap'n Proto.
namespace headrace::net {

// Describes the batches in `out`, and appends their elements to `payload`, which must be empty.
// Returns the payload's size in bytes.
std::int64_t write_batches(const std::vector<NamedBatch>& batches,
                           capnp::List<wire::Batch>::Builder out, Frame& payload);

// Throws Error unless the batches that `in` describes take up exactly `payload`.
std::vector<NamedBatch> read_batches(capnp::List<wire::Batch>::Reader in, const Tensor& payload);

}  // namespace headrace::net
