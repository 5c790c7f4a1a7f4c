#pragma once

#include "gpu/kernels/kernel_tasks.h"

namespace headrace::test {

// Runs every thread of a launch, compiled for the host from the device's source.
void run_on_host(const gpu::Launch& launch);

}  // namespace headrace::test
