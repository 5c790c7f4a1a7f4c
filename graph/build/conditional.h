#pragma once

#include "graph/schema.h"

// The two operators that a conditional is made of. Every batch keeps the length of its step: a
// sample that took the other branch is left as an absent gap, which costs nothing.
// graph/build/branches.cc has an example.
namespace headrace {

inline constexpr const char* kSplitOp = "conditional.split";
inline constexpr const char* kMergeOp = "conditional.merge";

Schema split_schema();
Schema merge_schema();

}  // namespace headrace
