#pragma once

#include "core/binary/envelope.h"

namespace headrace {

inline constexpr Envelope kGraphEnvelope{"\x89HRGRAPH", "graph", 1};

}  // namespace headrace
