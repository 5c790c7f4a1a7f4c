#pragma once

#include "graph/formula/expression.h"
#include "kernels/expression/program.h"

namespace headrace {

// With `hoists`, terms of scalars go to the prologue.
Program compile(const TypedTerm& formula, bool hoists);

}  // namespace headrace
