#include <fmt/format.h>
#include <nvjpeg.h>

#include <vector>

#include "core/system/log.h"
#include "gpu/cuda/cuda_call.h"

namespace headrace::gpu {
namespace {

// Without this flag nvJPEG repeats chroma samples, whereas libjpeg and Pillow interpolate them.
constexpr unsigned kFlags = NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION;

void check(nvjpegStatus_t status, const char* call) {
  if (status == NVJPEG_STATUS_ALLOCATOR_FAILURE)
    throw MachineError(fmt::format("{} ran out of GPU or pinned memory", call));
  if (status != NVJPEG_STATUS_SUCCESS)
    throw MachineError(
        fmt::format("{} failed with nvJPEG status {}", call, static_cast<int>(status)));
}

// Checks a call that looks at a file. nvJPEG reports a bad file under many codes, so any failure
// counts as a refusal, which sends the file down the next route. Only a lack of memory throws,
// since an image's route must not depend on the load.
bool accepted(nvjpegStatus_t status, const char* call) {
  if (status == NVJPEG_STATUS_ALLOCATOR_FAILURE) check(status, call);
  return status == NVJPEG_STATUS_SUCCESS;
}

template <auto Destroy>
struct Destroyer {
  template <typename T>
  void operator()(T* object) const {
    if (Destroy(object) != NVJPEG_STATUS_SUCCESS)
      log_warning("an nvJPEG object could not be destroyed");
  }
};

template <typename Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Library = Owned<nvjpegHandle_t, nvjpegDestroy>;
using State = Owned<nvjpegJpegState_t, nvjpegJpegStateDestroy>;
using Bitstream = Owned<nvjpegJpegStream_t, nvjpegJpegStreamDestroy>;
using Params = Owned<nvjpegDecodeParams_t, nvjpegDecodeParamsDestroy>;
using Decoder = Owned<nvjpegJpegDecoder_t, nvjpegDecoderDestroy>;
using PinnedBuffer = Owned<nvjpegBufferPinned_t, nvjpegBufferPinnedDestroy>;
using DeviceBuffer = Owned<nvjpegBufferDevice_t, nvjpegBufferDeviceDestroy>;

// Calls an nvJPEG function whose last parameter receives a new object.
template <typename Object, typename Function, typename... Arguments>
Object create(const char* call, Function function, Arguments... arguments) {
  typename Object::pointer object = nullptr;
  check(function(arguments..., &object), call);
  return Object(object);
}

Params create_params(nvjpegHandle_t library) {
  auto params = create<Params>("nvjpegDecodeParamsCreate", nvjpegDecodeParamsCreate, library);
  check(nvjpegDecodeParamsSetOutputFormat(params.get(), NVJPEG_OUTPUT_RGBI),
        "nvjpegDecodeParamsSetOutputFormat");
  return params;
}

// EXIF orientation is never set, so regions are in stored coordinates.
nvjpegDecodeParams_t with_region(const Params& params, const JpegRequest& request) {
  const Region region = request.is_whole ? Region{0, 0, -1, -1} : request.region;
  check(
      nvjpegDecodeParamsSetROI(params.get(), static_cast<int>(region.x), static_cast<int>(region.y),
                               static_cast<int>(region.width), static_cast<int>(region.height)),
      "nvjpegDecodeParamsSetROI");
  return params.get();
}

nvjpegImage_t destination_of(const JpegRequest& request) {
  nvjpegImage_t image{};
  image.channel[0] = reinterpret_cast<unsigned char*>(request.pixels);
  image.pitch[0] = 3 * request.region.width;
  return image;
}

// Does the Huffman decoding on the calling thread, and the rest on the GPU.
class HybridDecoder {
 public:
  explicit HybridDecoder(nvjpegHandle_t library)
      : library_(library),
        decoder_(create<Decoder>("nvjpegDecoderCreate", nvjpegDecoderCreate, library,
                                 NVJPEG_BACKEND_HYBRID)),
        pinned_(create<PinnedBuffer>("nvjpegBufferPinnedCreate", nvjpegBufferPinnedCreate, library,
                                     nullptr)),
        device_(create<DeviceBuffer>("nvjpegBufferDeviceCreate", nvjpegBufferDeviceCreate, library,
                                     nullptr)),
        state_(create<State>("nvjpegDecoderStateCreate", nvjpegDecoderStateCreate, library,
                             decoder_.get())),
        bitstream_(create<Bitstream>("nvjpegJpegStreamCreate", nvjpegJpegStreamCreate, library)),
        params_(create_params(library)) {
    check(nvjpegStateAttachPinnedBuffer(state_.get(), pinned_.get()),
          "nvjpegStateAttachPinnedBuffer");
    check(nvjpegStateAttachDeviceBuffer(state_.get(), device_.get()),
          "nvjpegStateAttachDeviceBuffer");
  }

  bool supports(const JpegRequest& request) {
    int unsupported = -1;
    return accepted(nvjpegJpegStreamParse(library_, request.file.data(), request.file.size(), 0, 0,
                                          bitstream_.get()),
                    "nvjpegJpegStreamParse") &&
           accepted(nvjpegDecoderJpegSupported(decoder_.get(), bitstream_.get(),
                                               with_region(params_, request), &unsupported),
                    "nvjpegDecoderJpegSupported") &&
           unsupported == 0;
  }

  // The caller must wait for the stream before the next call, which reuses the buffers.
  bool enqueue(const JpegRequest& request, cudaStream_t stream) {
    nvjpegImage_t image = destination_of(request);
    return supports(request) &&
           accepted(nvjpegDecodeJpegHost(library_, decoder_.get(), state_.get(), params_.get(),
                                         bitstream_.get()),
                    "nvjpegDecodeJpegHost") &&
           accepted(nvjpegDecodeJpegTransferToDevice(library_, decoder_.get(), state_.get(),
                                                     bitstream_.get(), stream),
                    "nvjpegDecodeJpegTransferToDevice") &&
           accepted(nvjpegDecodeJpegDevice(library_, decoder_.get(), state_.get(), &image, stream),
                    "nvjpegDecodeJpegDevice");
  }

 private:
  nvjpegHandle_t library_;
  Decoder decoder_;
  PinnedBuffer pinned_;
  DeviceBuffer device_;
  State state_;  // Declared after the buffers, so that it is destroyed before them.
  Bitstream bitstream_;
  Params params_;
};

class EngineDecoder {
 public:
  explicit EngineDecoder(nvjpegHandle_t library)
      : library_(library),
        bitstream_(create<Bitstream>("nvjpegJpegStreamCreate", nvjpegJpegStreamCreate, library)) {}

  bool supports(const JpegRequest& request) {
    int unsupported = -1;
    return accepted(nvjpegJpegStreamParseHeader(library_, request.file.data(), request.file.size(),
                                                bitstream_.get()),
                    "nvjpegJpegStreamParseHeader") &&
           accepted(nvjpegDecodeBatchedSupportedEx(library_, bitstream_.get(),
                                                   params_for(0, request), &unsupported),
                    "nvjpegDecodeBatchedSupportedEx") &&
           unsupported == 0;
  }

  bool enqueue(std::span<const JpegRequest> requests, cudaStream_t stream) {
    if (!state_) state_ = create<State>("nvjpegJpegStateCreate", nvjpegJpegStateCreate, library_);
    // The state must be initialized again after a failure, and whenever the batch size changes.
    if (std::exchange(initialized_size_, 0) != requests.size()) {
      check(nvjpegDecodeBatchedInitialize(library_, state_.get(), static_cast<int>(requests.size()),
                                          1, NVJPEG_OUTPUT_RGBI),
            "nvjpegDecodeBatchedInitialize");
    }
    call_ = {};
    for (const JpegRequest& request : requests) {
      call_.params.push_back(params_for(call_.files.size(), request));
      call_.files.push_back(request.file.data());
      call_.lengths.push_back(request.file.size());
      call_.images.push_back(destination_of(request));
    }
    if (!accepted(
            nvjpegDecodeBatchedEx(library_, state_.get(), call_.files.data(), call_.lengths.data(),
                                  call_.images.data(), call_.params.data(), stream),
            "nvjpegDecodeBatchedEx")) {
      return false;
    }
    initialized_size_ = requests.size();
    return true;
  }

 private:
  nvjpegDecodeParams_t params_for(std::size_t index, const JpegRequest& request) {
    while (params_.size() <= index) params_.push_back(create_params(library_));
    return with_region(params_[index], request);
  }

  // The arrays given to nvJPEG. They are kept until the next call, since NVIDIA's guide does not
  // say when nvJPEG is done with them.
  struct Call {
    std::vector<const unsigned char*> files;
    std::vector<std::size_t> lengths;
    std::vector<nvjpegImage_t> images;
    std::vector<nvjpegDecodeParams_t> params;
  };

  nvjpegHandle_t library_;
  Bitstream bitstream_;
  std::vector<Params> params_;
  State state_;
  std::size_t initialized_size_ = 0;
  Call call_;
};

}  // namespace

class NvjpegLibrary {
 public:
  explicit NvjpegLibrary(int index) : device_index(index) {
    const DeviceScope scope(index);
    software = create<Library>("nvjpegCreateEx", nvjpegCreateEx, NVJPEG_BACKEND_DEFAULT, nullptr,
                               nullptr, kFlags);
    // Trying is the only way to learn whether the card has the engine.
    nvjpegHandle_t engine = nullptr;
    const nvjpegStatus_t status =
        nvjpegCreateEx(NVJPEG_BACKEND_HARDWARE, nullptr, nullptr, kFlags, &engine);
    if (accepted(status, "nvjpegCreateEx")) {
      hardware.reset(engine);
    } else if (status != NVJPEG_STATUS_ARCH_MISMATCH) {
      log_warning(fmt::format(
          "the GPU's JPEG engine did not start (nvJPEG status {}), so decoding is slower; a "
          "container needs the driver's video capability",
          static_cast<int>(status)));
    }
    cudaGetLastError();
  }
  NvjpegLibrary(const NvjpegLibrary&) = delete;
  NvjpegLibrary& operator=(const NvjpegLibrary&) = delete;
  ~NvjpegLibrary() {
    const DeviceScope scope(device_index);
    hardware.reset();
    software.reset();
  }

  int device_index;
  Library software;
  Library hardware;  // Null without the engine.
};

namespace {

class NvjpegLane final : public JpegLane {
 public:
  NvjpegLane(std::shared_ptr<NvjpegLibrary> library, std::unique_ptr<Stream> stream)
      : library_(std::move(library)),
        stream_(std::move(stream)),
        hybrid_(std::make_unique<HybridDecoder>(library_->software.get())) {
    if (library_->hardware) engine_ = std::make_unique<EngineDecoder>(library_->hardware.get());
  }
  NvjpegLane(const NvjpegLane&) = delete;
  NvjpegLane& operator=(const NvjpegLane&) = delete;
  ~NvjpegLane() override {
    const DeviceScope scope(library_->device_index);
    engine_.reset();
    hybrid_.reset();
  }

  bool supports(JpegRoute route, const JpegRequest& request) override {
    const DeviceScope scope(library_->device_index);
    return route == JpegRoute::hybrid ? hybrid_->supports(request)
                                      : engine_ && engine_->supports(request);
  }

  bool decode(JpegRoute route, std::span<const JpegRequest> requests) override {
    const DeviceScope scope(library_->device_index);
    auto* stream = static_cast<cudaStream_t>(stream_->handle());
    // This waits even after a refusal. Part of the work may be queued already, and a fault of the
    // device must be thrown rather than be taken for a bad file.
    const auto waited = [&](bool enqueued) {
      stream_->synchronize();
      return enqueued;
    };
    if (route == JpegRoute::hardware) return engine_ && waited(engine_->enqueue(requests, stream));
    return std::ranges::all_of(requests, [&](const JpegRequest& request) {
      return waited(hybrid_->enqueue(request, stream));
    });
  }

 private:
  std::shared_ptr<NvjpegLibrary> library_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<HybridDecoder> hybrid_;
  std::unique_ptr<EngineDecoder> engine_;
};

}  // namespace

std::shared_ptr<NvjpegLibrary> open_nvjpeg(int device_index) {
  return std::make_shared<NvjpegLibrary>(device_index);
}

std::unique_ptr<JpegLane> make_nvjpeg_lane(std::shared_ptr<NvjpegLibrary> library,
                                           std::unique_ptr<Stream> stream) {
  const DeviceScope scope(library->device_index);
  return std::make_unique<NvjpegLane>(std::move(library), std::move(stream));
}

}  // namespace headrace::gpu
