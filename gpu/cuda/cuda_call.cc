#include "gpu/cuda/cuda_call.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <mutex>

#include "core/system/log.h"

namespace headrace::gpu {
namespace {

// DeviceScope saves and restores a thread's context through the driver's API, because the runtime's
// cannot restore the state "no device yet". Selecting device 0 for such a thread would make every
// rank on a machine take memory there. The runtime has already loaded the driver's library.
template <typename Argument>
auto driver_function(const char* name) {
  return reinterpret_cast<int (*)(Argument)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
}

}  // namespace

void warn_if_failed(cudaError_t status, const char* call) {
  if (status == cudaSuccess || status == cudaErrorCudartUnloading) return;
  cudaGetLastError();
  // It warns only once, since after a fatal fault every call fails.
  static std::once_flag once;
  std::call_once(
      once, [&] { log_warning(fmt::format("{} failed: {}", call, cudaGetErrorString(status))); });
}

// Destructors open a scope too, so this must not throw. If the device is lost, the call that
// follows reports it.
DeviceScope::DeviceScope(int index) {
  static const auto get_context = driver_function<void**>("cuCtxGetCurrent");
  get_context(&outer_context_);
  warn_if_failed(cudaSetDevice(index), "cudaSetDevice");
  warn_if_failed(cudaThreadExchangeStreamCaptureMode(&other_mode_), "setting the capture mode");
}

DeviceScope::~DeviceScope() {
  static const auto set_context = driver_function<void*>("cuCtxSetCurrent");
  warn_if_failed(cudaThreadExchangeStreamCaptureMode(&other_mode_), "restoring the capture mode");
  set_context(outer_context_);
}

}  // namespace headrace::gpu
