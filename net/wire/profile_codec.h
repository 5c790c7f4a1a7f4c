#pragma once

#include <vector>

#include "core/profile.h"
#include "core/trace.h"
#include "net/wire/batch_codec.h"

namespace headrace::net {

// Also writes the profiles of the nodes that this one sends work to, and of theirs. It stops after
// `depth` levels, since each level multiplies the size.
void write_profile(const Profile& profile, wire::Profile::Builder out, int depth = 2);
Profile read_profile(wire::Profile::Reader in);

// Each time is written as the number of nanoseconds before `sent`.
void write_spans(const std::vector<Trace::Span>& spans, Trace::Clock::time_point sent,
                 capnp::List<wire::Span>::Builder out);
std::vector<Trace::Span> read_spans(capnp::List<wire::Span>::Reader in,
                                    Trace::Clock::time_point sent);
// The value comes from a peer, so it is clamped to a range in which a sum of a few cannot overflow.
Trace::Clock::duration read_duration(std::int64_t nanoseconds);

}  // namespace headrace::net
