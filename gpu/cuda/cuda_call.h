#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include "core/error.h"
#include "gpu/accelerator.h"

namespace headrace::gpu {

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, unless it is fatal, so that a later call is not blamed.
  throw MachineError(std::string(call) + " failed: " + cudaGetErrorString(status));
}

// Logs the failure instead. It is for destructors, which cannot throw.
void warn_if_failed(cudaError_t status, const char* call);

// Surrounds each of our calls to CUDA. Any thread may make those, even the trainer's, so the scope
// selects our device and afterwards restores the one that the thread had. It also relaxes the
// thread's capture mode: while the trainer captures a CUDA graph, CUDA by default forbids such
// calls to every thread of the process.
class DeviceScope {
 public:
  explicit DeviceScope(int index);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  void* outer_context_ = nullptr;
  cudaStreamCaptureMode other_mode_ = cudaStreamCaptureModeRelaxed;
};

cudaError_t launch_kernel(const Launch& launch, cudaStream_t stream);
// Fails if the build has no code for the current device.
cudaError_t load_kernels();

// The nvJPEG handles of one device, which its lanes share.
class NvjpegLibrary;
std::shared_ptr<NvjpegLibrary> open_nvjpeg(int device_index);
std::unique_ptr<JpegLane> make_nvjpeg_lane(std::shared_ptr<NvjpegLibrary> library,
                                           std::unique_ptr<Stream> stream);

}  // namespace headrace::gpu
