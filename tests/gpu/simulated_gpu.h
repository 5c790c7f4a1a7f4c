#pragma once

#include <cstdint>
#include <memory>

#include "gpu/accelerator.h"

namespace headrace::test {

// A device for tests. Each stream is a thread that dawdles before every operation, released
// buffers are overwritten, and a copy that touches pageable memory is refused.
class SimulatedGpu final : public gpu::Accelerator {
 public:
  struct Options {
    std::uint64_t seed = 0;
    std::int64_t longest_delay_us = 0;
    std::int64_t memory_bytes = INT64_MAX;
    bool has_jpeg_engine = true;
    bool decodes_regions = true;
    std::int64_t faulting_launch = -1;  // From this one on, the device is dead.
    bool ignores_waits = false;         // As if the runtime had left them out.
  };

  struct State;

  explicit SimulatedGpu(const Options& options);

  std::string name() const override { return "simulated"; }
  std::shared_ptr<Memory> device_memory() override;
  std::shared_ptr<Memory> pinned_memory() override;
  std::unique_ptr<gpu::Stream> create_stream() override;
  std::unique_ptr<gpu::Stream> adopt_stream(void* handle) override;
  std::unique_ptr<gpu::JpegLane> create_jpeg_lane() override;

  // While paused, no stream starts an operation.
  void pause(bool paused);

  std::int64_t launches() const;
  std::int64_t copies() const;
  std::int64_t streams() const;
  std::int64_t region_decodes() const;
  std::int64_t live_blocks() const;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace headrace::test
