#pragma once

#include "core/binary/capnp_message.h"
#include "net/wire/frame.h"
#include "net/wire/protocol.capnp.h"

// Batches in a frame. For source files only, since it shows Cap'n Proto.
namespace headrace::net {

// Appends their elements to `payload`, and returns its size in bytes.
std::int64_t write_batches(const std::vector<NamedBatch>& batches,
                           capnp::List<wire::Batch>::Builder out, Frame& payload);

// Throws Error unless they describe exactly `payload`.
std::vector<NamedBatch> read_batches(capnp::List<wire::Batch>::Reader in, const Tensor& payload);

}  // namespace headrace::net
