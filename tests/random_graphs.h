#pragma once

#include "core/random.h"
#include "graph/builder.h"

namespace headrace::test {

// Any image operator with any arguments that cannot fail, for sides of up to `largest_side`.
Call add_random_image_operator(GraphBuilder& graph, const Edge& input, RandomStream& random,
                               std::int64_t largest_side = 70);

}  // namespace headrace::test
