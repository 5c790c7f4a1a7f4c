#pragma once

#include "gpu/context.h"
#include "tests/gpu/gpu_support.h"

namespace headrace::test {

// Its parameter is "simulated" or "cuda". The latter skips on a machine without a GPU.
class DeviceFixture : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "simulated") return;
    try {
      device = gpu::open_cuda(0);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  std::shared_ptr<gpu::Accelerator> device =
      std::make_shared<SimulatedGpu>(SimulatedGpu::Options());
};

}  // namespace headrace::test
