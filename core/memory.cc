#include "core/memory.h"

#include <malloc.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

namespace headrace {
namespace {

constexpr std::int64_t kBlockAlignment = 64;
constexpr std::int64_t kHugePageBytes = 2 << 20;
constexpr std::size_t kLeastReturnedBytes = 128 << 10;

class HostMemory final : public Memory {
 public:
  Device device() const override { return Device::cpu; }
  const char* name() const override { return "memory"; }

  std::byte* allocate(std::int64_t bytes) override {
    const bool huge = bytes >= 4 * kHugePageBytes;
    void* block = nullptr;
    if (posix_memalign(&block, huge ? kHugePageBytes : kBlockAlignment, bytes) != 0) return nullptr;
    if (huge) madvise(block, bytes, MADV_HUGEPAGE);  // Only a hint: spares TLB misses.
    return static_cast<std::byte*>(block);
  }

  // malloc may keep freed blocks of up to 32 MiB in its per-thread arenas, where they take memory
  // that no budget counts. So the pages of a large block are given back to the system before it is
  // freed.
  void free(std::byte* block) override {
    static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    void* pages = block;
    std::size_t bytes = malloc_usable_size(block);
    if (std::align(page, kLeastReturnedBytes, pages, bytes) != nullptr)
      madvise(pages, bytes / page * page, MADV_DONTNEED);
    std::free(block);
  }

  void restrict_use(std::byte* block, std::int64_t capacity, std::int64_t used) override {
    ASAN_POISON_MEMORY_REGION(block, capacity);
    ASAN_UNPOISON_MEMORY_REGION(block, used);
  }
};

}  // namespace

std::shared_ptr<Memory> host_memory() { return std::make_shared<HostMemory>(); }

}  // namespace headrace
