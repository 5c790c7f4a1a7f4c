#pragma once

#include <vector>

#include "core/profile.h"
#include "core/trace.h"
#include "net/wire/batch_codec.h"

namespace headrace::net {

// With the nodes that it pulls from, to `depth` levels, since each level multiplies the size.
void write_profile(const Profile& profile, wire::Profile::Builder out, int depth = 2);
Profile read_profile(wire::Profile::Reader in);

// Times go as nanoseconds before `sent`.
void write_spans(const std::vector<Trace::Span>& spans, Trace::Clock::time_point sent,
                 capnp::List<wire::Span>::Builder out);
std::vector<Trace::Span> read_spans(capnp::List<wire::Span>::Reader in,
                                    Trace::Clock::time_point sent);
// Clamped, so that sums of a few cannot overflow.
Trace::Clock::duration read_duration(std::int64_t nanoseconds);

}  // namespace headrace::net
