#include <fmt/format.h>
#include <nvjpeg.h>

#include <array>
#include <mutex>
#include <vector>

#include "core/system/log.h"
#include "gpu/cuda/cuda_call.h"

namespace headrace::gpu {
namespace {

// Without this flag nvJPEG repeats chroma samples, whereas libjpeg and Pillow interpolate them.
constexpr unsigned kFlags = NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION;
// The engine's buffers are first made for images of this size, and all buffers grow in these steps.
constexpr int kUsualSide = 640;
constexpr std::size_t kDevicePaddingBytes = 16 << 20;
constexpr std::size_t kPinnedPaddingBytes = 8 << 20;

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
  // These may also mean a wrong call. Then every file would take a slower route, unnoticed.
  if (status == NVJPEG_STATUS_INVALID_PARAMETER || status == NVJPEG_STATUS_EXECUTION_FAILED ||
      status == NVJPEG_STATUS_INTERNAL_ERROR) {
    static std::once_flag once;
    std::call_once(once, [&] {
      log_warning(fmt::format("{} gave nvJPEG status {}, so a file takes a slower route", call,
                              static_cast<int>(status)));
    });
  }
  return status == NVJPEG_STATUS_SUCCESS;
}

// Before 13.3, nvJPEG blends subsampled chroma wrongly at the edges of a region.
bool decodes_regions_of(nvjpegJpegStream_t bitstream) {
  int major = 0;
  int minor = 0;
  nvjpegChromaSubsampling_t subsampling = NVJPEG_CSS_UNKNOWN;
  check(nvjpegGetProperty(MAJOR_VERSION, &major), "nvjpegGetProperty");
  check(nvjpegGetProperty(MINOR_VERSION, &minor), "nvjpegGetProperty");
  check(nvjpegJpegStreamGetChromaSubsampling(bitstream, &subsampling),
        "nvjpegJpegStreamGetChromaSubsampling");
  return std::pair(major, minor) >= std::pair(13, 3) || subsampling == NVJPEG_CSS_444 ||
         subsampling == NVJPEG_CSS_GRAY;
}

// `takes(request)` asks a decoder about a file that has been parsed into `bitstream`. It is first
// asked about the whole file, so that the route does not depend on the crop's window.
template <typename Takes>
JpegSupport support_of(nvjpegJpegStream_t bitstream, Region region, const Takes& takes) {
  if (!takes(JpegRequest{.is_whole = true})) return JpegSupport::none;
  return decodes_regions_of(bitstream) && takes(JpegRequest{.region = region})
             ? JpegSupport::region
             : JpegSupport::whole_image;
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

// Does the Huffman decoding on the calling thread, and the rest on the GPU. It fills two pinned
// buffers in turn, so the host decodes one image while the GPU finishes the one before.
class HybridDecoder {
 public:
  explicit HybridDecoder(nvjpegHandle_t library)
      : library_(library),
        decoder_(create<Decoder>("nvjpegDecoderCreate", nvjpegDecoderCreate, library,
                                 NVJPEG_BACKEND_HYBRID)),
        pages_{Page(library), Page(library)},
        device_(create<DeviceBuffer>("nvjpegBufferDeviceCreate", nvjpegBufferDeviceCreate, library,
                                     nullptr)),
        state_(create<State>("nvjpegDecoderStateCreate", nvjpegDecoderStateCreate, library,
                             decoder_.get())),
        params_(create_params(library)) {
    check(nvjpegStateAttachDeviceBuffer(state_.get(), device_.get()),
          "nvjpegStateAttachDeviceBuffer");
  }

  JpegSupport support(std::span<const std::uint8_t> file, Region region) {
    if (!parse(file)) return JpegSupport::none;
    return support_of(bitstream(), region,
                      [&](const JpegRequest& request) { return takes(request); });
  }

  SharedEvent enqueue(const JpegRequest& request, Stream& stream) {
    check(nvjpegStateAttachPinnedBuffer(state_.get(), pages_[free_page_].pinned.get()),
          "nvjpegStateAttachPinnedBuffer");
    if (!parse(request.file) || !takes(request) ||
        !accepted(nvjpegDecodeJpegHost(library_, decoder_.get(), state_.get(), params_.get(),
                                       bitstream()),
                  "nvjpegDecodeJpegHost")) {
      return nullptr;
    }
    stream.synchronize();  // The image before is then done with the device buffer and its page.
    auto* handle = static_cast<cudaStream_t>(stream.handle());
    nvjpegImage_t image = destination_of(request);
    if (!accepted(nvjpegDecodeJpegTransferToDevice(library_, decoder_.get(), state_.get(),
                                                   bitstream(), handle),
                  "nvjpegDecodeJpegTransferToDevice") ||
        !accepted(nvjpegDecodeJpegDevice(library_, decoder_.get(), state_.get(), &image, handle),
                  "nvjpegDecodeJpegDevice")) {
      stream.synchronize();  // Part of the work may be queued, or the device may have failed.
      return nullptr;
    }
    free_page_ = 1 - free_page_;
    return stream.record();
  }

 private:
  struct Page {
    explicit Page(nvjpegHandle_t library)
        : pinned(create<PinnedBuffer>("nvjpegBufferPinnedCreate", nvjpegBufferPinnedCreate, library,
                                      nullptr)),
          bitstream(create<Bitstream>("nvjpegJpegStreamCreate", nvjpegJpegStreamCreate, library)) {}

    PinnedBuffer pinned;
    Bitstream bitstream;
  };

  nvjpegJpegStream_t bitstream() const { return pages_[free_page_].bitstream.get(); }

  bool parse(std::span<const std::uint8_t> file) {
    return accepted(nvjpegJpegStreamParse(library_, file.data(), file.size(), 0, 0, bitstream()),
                    "nvjpegJpegStreamParse");
  }

  // It also sets the region in `params_`.
  bool takes(const JpegRequest& request) {
    int unsupported = -1;
    return accepted(nvjpegDecoderJpegSupported(decoder_.get(), bitstream(),
                                               with_region(params_, request), &unsupported),
                    "nvjpegDecoderJpegSupported") &&
           unsupported == 0;
  }

  nvjpegHandle_t library_;
  Decoder decoder_;
  std::array<Page, 2> pages_;
  std::size_t free_page_ = 0;
  DeviceBuffer device_;
  State state_;  // Declared after the buffers, so that it is destroyed before them.
  Params params_;
};

class EngineDecoder {
 public:
  explicit EngineDecoder(nvjpegHandle_t library)
      : library_(library),
        bitstream_(create<Bitstream>("nvjpegJpegStreamCreate", nvjpegJpegStreamCreate, library)) {}

  JpegSupport support(std::span<const std::uint8_t> file, Region region) {
    if (!accepted(nvjpegJpegStreamParseHeader(library_, file.data(), file.size(), bitstream_.get()),
                  "nvjpegJpegStreamParseHeader")) {
      return JpegSupport::none;
    }
    return support_of(bitstream_.get(), region, [&](const JpegRequest& request) {
      int unsupported = -1;
      return accepted(nvjpegDecodeBatchedSupportedEx(library_, bitstream_.get(),
                                                     params_for(0, request), &unsupported),
                      "nvjpegDecodeBatchedSupportedEx") &&
             unsupported == 0;
    });
  }

  bool enqueue(std::span<const JpegRequest> requests, cudaStream_t stream) {
    if (!state_) state_ = create<State>("nvjpegJpegStateCreate", nvjpegJpegStateCreate, library_);
    // The state must be initialized again after a failure, and whenever the batch size changes.
    if (std::exchange(initialized_size_, 0) != requests.size()) {
      check(nvjpegDecodeBatchedInitialize(library_, state_.get(), static_cast<int>(requests.size()),
                                          1, NVJPEG_OUTPUT_RGBI),
            "nvjpegDecodeBatchedInitialize");
    }
    // Without this the engine's buffers grow image by image, and each growth frees memory, which
    // may wait for the trainer's kernels. It is only a hint, so a refusal does no harm.
    if (requests.size() > preallocated_size_) {
      preallocated_size_ = requests.size();
      accepted(nvjpegDecodeBatchedPreAllocate(library_, state_.get(),
                                              static_cast<int>(requests.size()), kUsualSide,
                                              kUsualSide, NVJPEG_CSS_444, NVJPEG_OUTPUT_RGBI),
               "nvjpegDecodeBatchedPreAllocate");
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
  std::size_t preallocated_size_ = 0;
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
    if (status == NVJPEG_STATUS_ALLOCATOR_FAILURE) check(status, "nvjpegCreateEx");
    if (status == NVJPEG_STATUS_SUCCESS) {
      hardware.reset(engine);
      unsigned engines = 0;
      unsigned cores_in_each = 0;
      check(nvjpegGetHardwareDecoderInfo(engine, &engines, &cores_in_each),
            "nvjpegGetHardwareDecoderInfo");
      engine_cores = static_cast<int>(engines * cores_in_each);
    } else if (status != NVJPEG_STATUS_ARCH_MISMATCH) {
      log_warning(fmt::format(
          "the GPU's JPEG engine did not start (nvJPEG status {}), so decoding is slower; a "
          "container needs the driver's video capability",
          static_cast<int>(status)));
    }
    cudaGetLastError();
    for (nvjpegHandle_t library : {software.get(), hardware.get()}) {
      if (library == nullptr) continue;
      check(nvjpegSetDeviceMemoryPadding(kDevicePaddingBytes, library), "setting nvJPEG's padding");
      check(nvjpegSetPinnedMemoryPadding(kPinnedPaddingBytes, library), "setting nvJPEG's padding");
    }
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
  int engine_cores = 0;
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
    warn_if_failed(cudaStreamSynchronize(handle()), "work on the GPU");
    engine_.reset();
    hybrid_.reset();
  }

  JpegSupport support(JpegRoute route, std::span<const std::uint8_t> file, Region region) override {
    const DeviceScope scope(library_->device_index);
    if (route == JpegRoute::hybrid) return hybrid_->support(file, region);
    return engine_ ? engine_->support(file, region) : JpegSupport::none;
  }

  bool decode_on_engine(std::span<const JpegRequest> requests) override {
    const DeviceScope scope(library_->device_index);
    const bool is_queued = engine_ && engine_->enqueue(requests, handle());
    // This waits even after a refusal. Part of the work may be queued already, and a fault of the
    // device must be thrown rather than be taken for a bad file.
    stream_->synchronize();
    return is_queued;
  }

  SharedEvent decode_hybrid(const JpegRequest& request) override {
    const DeviceScope scope(library_->device_index);
    return hybrid_->enqueue(request, *stream_);
  }

  int engine_cores() const override { return library_->engine_cores; }

 private:
  cudaStream_t handle() const { return static_cast<cudaStream_t>(stream_->handle()); }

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
