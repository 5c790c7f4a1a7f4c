#pragma once

#include "core/random.h"
#include "engine/run_options.h"
#include "graph/builder.h"

namespace headrace::test {

// Any image operator with any arguments that cannot fail, for sides of up to `largest_side`.
Call add_random_image_operator(GraphBuilder& graph, const Edge& input, RandomStream& random,
                               std::int64_t largest_side = 70);

// Input sets, constants, expressions, slices and nested conditionals, always the same for one seed.
// Some samples divide by zero. Run it with `random_program_options`.
void add_random_program(GraphBuilder& graph, int seed, bool on_gpu = false);
RunOptions random_program_options(int seed);

}  // namespace headrace::test
