#pragma once

#include <cstddef>
#include <functional>

namespace headrace {

// Calls `visit` for each index, on threads of its own, for work that mostly waits for storage.
// Rethrows the failure of the lowest index, so that the error is the same in every run.
void visit_in_parallel(std::size_t count, const std::function<void(std::size_t)>& visit);

}  // namespace headrace
