#include "operators/workers/segment.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <system_error>

#include "core/error.h"

namespace headrace {
namespace {

// Fewer bytes are copied out of a segment, which is cheaper than to hold it.
constexpr std::int64_t kLeastLentBytes = 256 << 10;

[[noreturn]] void fail_to_share(std::int64_t bytes, int number) {
  throw MachineError(fmt::format(
      "shared memory is short: cannot get {:.1f} MB for the data of a worker ({}); lower the batch "
      "size or the number of workers, or raise the limit on memory",
      static_cast<double>(bytes) / 1e6, std::generic_category().message(number)));
}

int create_memory_file() {
  const int descriptor = memfd_create("headrace", MFD_CLOEXEC);
  if (descriptor < 0) fail_on_file("shared memory", "create");
  return descriptor;
}

// How often this process has forked since the first call.
std::int64_t fork_count() {
  static std::atomic<std::int64_t> count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork([] { ++count; }, nullptr, nullptr);
  return count;
}

}  // namespace

Segment::Segment() : Segment(create_memory_file()) {}

Segment::Segment(int descriptor) : file_(descriptor), known_bytes_(file_bytes()) {}

std::int64_t Segment::file_bytes() const {
  struct stat status {};
  if (fstat(descriptor(), &status) != 0) fail_on_file("shared memory", "measure");
  return status.st_size;
}

std::int64_t Segment::append(std::int64_t bytes) {
  const std::int64_t unaligned = used_bytes_;
  const std::int64_t offset = (unaligned + kAlignment - 1) / kAlignment * kAlignment;
  const std::int64_t end = offset + bytes;
  // Memory that is only promised would end the process with SIGBUS if it ran out.
  while (end > known_bytes_ && fallocate(descriptor(), 0, known_bytes_, end - known_bytes_) != 0) {
    if (errno != EINTR) fail_to_share(end, errno);
  }
  known_bytes_ = std::max(known_bytes_, end);
  used_bytes_ = end;
  // Nodes compare what they send, so the padding must not hold what an earlier step left there.
  std::fill_n(at(unaligned, offset - unaligned).get(), offset - unaligned, std::byte{});
  return offset;
}

void Segment::trim(std::int64_t bytes) {
  known_bytes_ = file_bytes();
  if (known_bytes_ > 2 * bytes && ftruncate(descriptor(), bytes) == 0) known_bytes_ = bytes;
}

Buffer Segment::at(std::int64_t offset, std::int64_t bytes) {
  const std::int64_t end = offset + bytes;
  if (end > known_bytes_) known_bytes_ = file_bytes();
  if (offset < 0 || bytes < 0 || end > known_bytes_)
    throw Error("a worker's tensor lies outside its shared memory");
  if (!mapping_ || end > mapped_bytes_) {
    // Twice as much as before, so that a growing file is mapped only a few times.
    const std::int64_t size = std::max({known_bytes_, 2 * mapped_bytes_, kLeastLentBytes});
    void* start =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, descriptor(), 0);
    if (start == MAP_FAILED) fail_to_share(size, errno);
    mapping_ = {static_cast<std::byte*>(start), [size](std::byte* held) { munmap(held, size); }};
    mapped_bytes_ = size;
  }
  return {mapping_, mapping_.get() + offset};
}

SegmentStock::SegmentStock(std::size_t capacity) : capacity_(capacity), owner_(getpid()) {}

std::unique_ptr<Segment> SegmentStock::take() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return std::make_unique<Segment>();
  std::unique_ptr<Segment> segment = std::move(idle_.back());
  idle_.pop_back();
  return segment;
}

void SegmentStock::give_back(std::unique_ptr<Segment> segment) {
  const std::scoped_lock lock(mutex_);
  if (idle_.size() + lent_count_ < capacity_) idle_.push_back(std::move(segment));
}

Buffer SegmentStock::lend(std::unique_ptr<Segment> segment, std::int64_t bytes) {
  Buffer shared = segment->at(0, bytes);
  if (bytes < kLeastLentBytes) {
    Tensor copy = Tensor::zeros(DType::uint8, {bytes});
    std::copy_n(shared.get(), bytes, copy.mutable_bytes().begin());
    give_back(std::move(segment));
    return copy.buffer();
  }
  segment->trim(bytes);
  const std::scoped_lock lock(mutex_);
  // A program may keep all its batches, which must not use up its descriptors.
  if (lent_count_ == capacity_) return shared;
  ++lent_count_;
  return {shared.get(), [weak = weak_from_this(), owner = owner_, forks = fork_count(),
                         lent = segment.release()](std::byte*) {
            std::unique_ptr<Segment> returned(lent);
            // In the child of a fork, the mutex may be held by a thread that does not exist.
            const auto stock = getpid() == owner ? weak.lock() : nullptr;
            if (!stock) return;
            const std::scoped_lock returning(stock->mutex_);
            --stock->lent_count_;
            // A child that was forked meanwhile, as to save this batch, may still be reading it.
            if (forks == fork_count()) stock->idle_.push_back(std::move(returned));
          }};
}

void SegmentStock::free_idle() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
}

}  // namespace headrace
