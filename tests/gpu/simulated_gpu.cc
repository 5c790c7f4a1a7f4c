#include "tests/gpu/simulated_gpu.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

#include "core/error.h"
#include "core/random.h"
#include "core/system/compute_pool.h"
#include "formats/image/image_decoder.h"
#include "kernels/image/write_pixels.h"
#include "tests/gpu/host_kernels.h"

namespace headrace::test {

struct SimulatedGpu::State {
  void check_alive() const {
    if (faulted) throw MachineError("an illegal memory access was encountered");
  }

  // True if the range lies in one block of device or pinned memory.
  bool knows(const void* begin, std::int64_t bytes) {
    const std::scoped_lock lock(mutex);
    auto block = blocks.upper_bound(static_cast<const std::byte*>(begin));
    if (block == blocks.begin()) return false;
    --block;
    return static_cast<const std::byte*>(begin) + bytes <= block->first + block->second;
  }

  Options options;
  std::mutex mutex{};
  std::map<const std::byte*, std::int64_t> blocks{};
  std::atomic<bool> paused = false;
  std::atomic<bool> faulted = false;
  std::atomic<std::int64_t> launches = 0;
  std::atomic<std::int64_t> copies = 0;
  std::atomic<std::int64_t> streams = 0;
  std::atomic<std::int64_t> region_decodes = 0;
};

namespace {

using SharedState = std::shared_ptr<SimulatedGpu::State>;

constexpr int kPoison = 0xdd;

template <typename Condition>
void spin_until(const Condition& condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::microseconds(20));
}

class SimulatedMemory final : public Memory {
 public:
  SimulatedMemory(SharedState state, Device place) : state_(std::move(state)), place_(place) {}

  Device device() const override { return place_; }
  const char* name() const override {
    return place_ == Device::gpu ? "GPU memory" : "pinned memory";
  }

  std::byte* allocate(std::int64_t bytes) override {
    const std::scoped_lock lock(state_->mutex);
    if (place_ == Device::gpu && used_ + bytes > state_->options.memory_bytes) return nullptr;
    used_ += bytes;
    std::byte* block = host_->allocate(bytes);
    std::memset(block, kPoison, bytes);
    state_->blocks[block] = bytes;
    return block;
  }

  void free(std::byte* block) override {
    const std::scoped_lock lock(state_->mutex);
    used_ -= state_->blocks.extract(block).mapped();
    host_->free(block);
  }

  void restrict_use(std::byte* block, std::int64_t capacity, std::int64_t used) override {
    host_->restrict_use(block, capacity, used == 0 ? capacity : used);
    if (used == 0) std::memset(block, kPoison, capacity);
  }

 private:
  SharedState state_;
  Device place_;
  std::shared_ptr<Memory> host_ = host_memory();
  std::int64_t used_ = 0;
};

struct SimulatedEvent final : DeviceEvent {
  explicit SimulatedEvent(SharedState device) : state(std::move(device)) {}

  // Work that ended before a fault stays done.
  bool is_done() const override {
    if (!reached) return false;
    if (!in_time) state->check_alive();
    return true;
  }

  SharedState state;
  std::atomic<bool> in_time = false;
  std::atomic<bool> reached = false;
};

// The thread behind a stream.
class Queue {
 public:
  explicit Queue(SharedState state)
      : state_(std::move(state)), random_({state_->options.seed}, 0, state_->streams++) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() {
    spin_until([this] { return open_ == 0; });
  }

  void push(std::function<void()> operation) {
    ++open_;
    thread_.submit({.run =
                        [this, operation = std::move(operation)](std::size_t) {
                          std::this_thread::sleep_for(std::chrono::microseconds(
                              random_.below(state_->options.longest_delay_us + 1)));
                          spin_until([this] { return !state_->paused; });
                          operation();
                        },
                    .done = [this] { --open_; }});
  }

 private:
  SharedState state_;
  RandomStream random_;
  std::atomic<int> open_ = 0;
  ComputePool thread_{1};
};

class SimulatedStream final : public gpu::Stream {
 public:
  SimulatedStream(SharedState state, std::shared_ptr<Queue> queue)
      : state_(std::move(state)), queue_(std::move(queue)) {}

  void copy(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    if (!state_->knows(to, bytes) || !state_->knows(from, bytes))
      throw Error("a copy is not within pinned or device memory");
    ++state_->copies;
    queue_->push([=] { std::memcpy(to, from, bytes); });
  }

  void launch(const gpu::Launch& launch) override {
    if (launch.block_count < 1 || !state_->knows(launch.tasks, 1)) throw Error("invalid launch");
    queue_->push(
        [launch, faults = state_->launches++ == state_->options.faulting_launch, state = state_] {
          if (faults) state->faulted = true;
          if (!state->faulted) run_on_host(launch);
        });
  }

  SharedEvent record() override {
    auto event = std::make_shared<SimulatedEvent>(state_);
    queue_->push([event] {
      event->in_time = !event->state->faulted;
      event->reached = true;
    });
    return event;
  }

  void wait(const SharedEvent& event) override {
    if (state_->options.ignores_waits) return;
    queue_->push([event] {
      spin_until([&] { return dynamic_cast<const SimulatedEvent&>(*event).reached.load(); });
    });
  }

  void synchronize() override {
    spin_until([event = record()] { return event->is_done(); });
  }

  void* handle() override { return &queue_; }

 private:
  SharedState state_;
  std::shared_ptr<Queue> queue_;
};

// libjpeg in disguise. Like the real engine, it takes no progressive file, and one damaged file
// voids its whole batch.
class SimulatedLane final : public gpu::JpegLane {
 public:
  explicit SimulatedLane(SharedState state) : state_(std::move(state)) {}

  gpu::JpegSupport support(gpu::JpegRoute route, std::span<const std::uint8_t> file,
                           Region /*region*/) override {
    const std::array<std::uint8_t, 2> progressive = {0xff, 0xc2};
    if (route == gpu::JpegRoute::hardware &&
        (engine_cores() == 0 || !std::ranges::search(file, progressive).empty())) {
      return gpu::JpegSupport::none;
    }
    return state_->options.decodes_regions ? gpu::JpegSupport::region
                                           : gpu::JpegSupport::whole_image;
  }

  bool decode_on_engine(std::span<const gpu::JpegRequest> requests) override {
    const bool is_queued = enqueue(requests);
    stream_.synchronize();
    return is_queued;
  }

  SharedEvent decode_hybrid(const gpu::JpegRequest& request) override {
    return enqueue({&request, 1}) ? stream_.record() : nullptr;
  }

  int engine_cores() const override { return state_->options.has_jpeg_engine ? 1 : 0; }

 private:
  bool enqueue(std::span<const gpu::JpegRequest> requests) {
    std::vector<ImageView> images;
    try {
      for (const gpu::JpegRequest& request : requests)
        images.push_back(
            open_image(request.file, {.strict = true})->read(request.region, scratch_));
    } catch (const SampleError&) {
      return false;
    }
    for (std::size_t index = 0; index < requests.size(); ++index) {
      const gpu::JpegRequest& request = requests[index];
      const Tensor target(DType::uint8, {request.region.height, request.region.width, 3},
                          Buffer(Buffer(), request.pixels));
      if (!state_->knows(request.pixels, target.size_bytes()))
        throw Error("a decode is not into device memory");
      queue_->push([image = images[index], target] { copy_pixels(image, ImageView::of(target)); });
      if (!request.is_whole) ++state_->region_decodes;
    }
    return true;
  }

  SharedState state_;
  BufferPool scratch_;
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>(state_);
  SimulatedStream stream_{state_, queue_};
};

}  // namespace

SimulatedGpu::SimulatedGpu(const Options& options) : state_(std::make_shared<State>()) {
  state_->options = options;
}

std::shared_ptr<Memory> SimulatedGpu::device_memory() {
  return std::make_shared<SimulatedMemory>(state_, Device::gpu);
}
std::shared_ptr<Memory> SimulatedGpu::pinned_memory() {
  return std::make_shared<SimulatedMemory>(state_, Device::cpu);
}
std::unique_ptr<gpu::JpegLane> SimulatedGpu::create_jpeg_lane() {
  return std::make_unique<SimulatedLane>(state_);
}

std::unique_ptr<gpu::Stream> SimulatedGpu::create_stream() {
  return std::make_unique<SimulatedStream>(state_, std::make_shared<Queue>(state_));
}

std::unique_ptr<gpu::Stream> SimulatedGpu::adopt_stream(void* handle) {
  return std::make_unique<SimulatedStream>(state_, *static_cast<std::shared_ptr<Queue>*>(handle));
}

void SimulatedGpu::pause(bool paused) { state_->paused = paused; }
std::int64_t SimulatedGpu::launches() const { return state_->launches; }
std::int64_t SimulatedGpu::copies() const { return state_->copies; }
std::int64_t SimulatedGpu::streams() const { return state_->streams; }
std::int64_t SimulatedGpu::region_decodes() const { return state_->region_decodes; }

std::int64_t SimulatedGpu::live_blocks() const {
  const std::scoped_lock lock(state_->mutex);
  return std::ssize(state_->blocks);
}

}  // namespace headrace::test
