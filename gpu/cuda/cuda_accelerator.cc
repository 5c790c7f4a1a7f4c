#include <fmt/format.h>
#include <nvtx3/nvToolsExt.h>

#include <mutex>

#include "gpu/cuda/cuda_call.h"

namespace headrace::gpu {
namespace {

class CudaEvent final : public DeviceEvent {
 public:
  explicit CudaEvent(int device) : device_(device) {
    const DeviceScope scope(device_);
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming | cudaEventBlockingSync),
          "cudaEventCreate");
  }
  ~CudaEvent() override {
    const DeviceScope scope(device_);
    warn_if_failed(cudaEventDestroy(event_), "cudaEventDestroy");
  }

  bool is_done() const override {
    const DeviceScope scope(device_);
    const cudaError_t status = cudaEventQuery(event_);
    if (status == cudaErrorNotReady) return false;
    check(status, "work on the GPU");
    return true;
  }

  cudaEvent_t handle() const { return event_; }

 private:
  int device_;
  cudaEvent_t event_ = nullptr;
};

class CudaStream final : public Stream {
 public:
  explicit CudaStream(int device) : device_(device), owned_(true) {
    const DeviceScope scope(device_);
    // A blocking stream would take turns with the default stream, which trainers use. Our kernels
    // are short, and with the highest priority they need not queue behind the trainer's long ones.
    int lowest = 0;
    int highest = 0;
    check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "cudaDeviceGetStreamPriorityRange");
    check(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, highest),
          "cudaStreamCreate");
  }
  CudaStream(int device, cudaStream_t adopted) : device_(device), owned_(false), stream_(adopted) {}
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override {
    if (!owned_) return;
    const DeviceScope scope(device_);
    warn_if_failed(cudaStreamDestroy(stream_), "cudaStreamDestroy");
  }

  void copy(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    const DeviceScope scope(device_);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "cudaMemcpyAsync");
  }

  void launch(const Launch& launch) override {
    const DeviceScope scope(device_);
    check(launch_kernel(launch, stream_), "cudaLaunchKernel");
  }

  SharedEvent record() override { return record_event(); }

  void wait(const SharedEvent& event) override {
    const DeviceScope scope(device_);
    check(cudaStreamWaitEvent(stream_, dynamic_cast<const CudaEvent&>(*event).handle()),
          "cudaStreamWaitEvent");
  }

  // This waits on a blocking event, since cudaStreamSynchronize would spin on a core.
  void synchronize() override {
    const DeviceScope scope(device_);
    check(cudaEventSynchronize(record_event()->handle()), "work on the GPU");
  }

  void* handle() override { return stream_; }

 private:
  std::shared_ptr<CudaEvent> record_event() {
    const DeviceScope scope(device_);
    auto event = std::make_shared<CudaEvent>(device_);
    check(cudaEventRecord(event->handle(), stream_), "cudaEventRecord");
    return event;
  }

  int device_;
  bool owned_;
  cudaStream_t stream_ = nullptr;
};

class CudaMemory final : public Memory {
 public:
  CudaMemory(int index, Device place) : index_(index), place_(place) {}

  Device device() const override { return place_; }
  const char* name() const override {
    return place_ == Device::gpu ? "GPU memory" : "pinned memory";
  }

  std::byte* allocate(std::int64_t bytes) override {
    const DeviceScope scope(index_);
    void* block = nullptr;
    const cudaError_t status =
        place_ == Device::gpu ? cudaMalloc(&block, bytes) : cudaMallocHost(&block, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check(status, place_ == Device::gpu ? "cudaMalloc" : "cudaMallocHost");
    return static_cast<std::byte*>(block);
  }

  void free(std::byte* block) override {
    const DeviceScope scope(index_);
    warn_if_failed(place_ == Device::gpu ? cudaFree(block) : cudaFreeHost(block), "cudaFree");
  }

 private:
  int index_;
  Device place_;
};

class CudaAccelerator final : public Accelerator {
 public:
  explicit CudaAccelerator(int index) : index_(index) {
    const DeviceScope scope(index);
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
    name_ = properties.name;
    check(load_kernels(), ("loading kernels for the " + name_).c_str());
  }

  std::string name() const override { return name_; }
  std::shared_ptr<Memory> device_memory() override {
    return std::make_shared<CudaMemory>(index_, Device::gpu);
  }
  std::shared_ptr<Memory> pinned_memory() override {
    return std::make_shared<CudaMemory>(index_, Device::cpu);
  }
  std::unique_ptr<Stream> create_stream() override { return std::make_unique<CudaStream>(index_); }
  std::unique_ptr<Stream> adopt_stream(void* handle) override {
    return std::make_unique<CudaStream>(index_, static_cast<cudaStream_t>(handle));
  }

  std::unique_ptr<JpegLane> create_jpeg_lane() override {
    const std::scoped_lock lock(mutex_);
    if (!nvjpeg_) nvjpeg_ = open_nvjpeg(index_);
    return make_nvjpeg_lane(nvjpeg_, create_stream());
  }

 private:
  int index_;
  std::string name_;
  std::mutex mutex_;
  std::shared_ptr<NvjpegLibrary> nvjpeg_;
};

}  // namespace

std::shared_ptr<Accelerator> open_cuda(int index) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw Error(fmt::format("no GPU: there is no NVIDIA driver, or it is too old for CUDA {}",
                            CUDART_VERSION / 1000));
  }
  if (status != cudaSuccess) throw Error(fmt::format("no GPU: {}", cudaGetErrorString(status)));
  if (index < 0 || index >= count)
    throw Error(fmt::format("no GPU {}: there are {}, counted from 0", index, count));
  return std::make_shared<CudaAccelerator>(index);
}

TraceRange::TraceRange(const std::string& name) { nvtxRangePushA(name.c_str()); }
TraceRange::~TraceRange() { nvtxRangePop(); }

}  // namespace headrace::gpu
