#pragma once

#include "graph/formula/expression.h"
#include "kernels/expression/program.h"

namespace headrace {

// Compiles a formula for the register machine. With `hoists`, terms that depend only on scalars go
// to the prologue, which runs once for each sample. The GPU's kernel runs no prologue, so its
// programs must be compiled without `hoists`.
Program compile(const TypedTerm& formula, bool hoists);

}  // namespace headrace
