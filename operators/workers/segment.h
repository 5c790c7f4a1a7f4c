#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/file.h"
#include "core/tensor.h"

namespace headrace {

// Memory that two processes share: a file without a name, which one passes to the other by its
// descriptor. It takes no room in /dev/shm, which containers keep small, and no crash can leave it
// behind. Its functions throw MachineError if the machine has no memory to give.
class Segment {
 public:
  static constexpr std::int64_t kAlignment = 64;

  Segment();
  // Takes over a descriptor that another process has sent.
  explicit Segment(int descriptor);

  int descriptor() const { return file_.number(); }

  // Appends `bytes`, and returns their offset. They hold whatever was there before.
  std::int64_t append(std::int64_t bytes);
  std::int64_t used_bytes() const { return used_bytes_; }
  // Makes `append` go on from `offset`.
  void rewind(std::int64_t offset) { used_bytes_ = offset; }
  // Gives back the memory past `bytes`, if that is most of it.
  void trim(std::int64_t bytes);

  // The bytes from `offset` on. The result keeps them mapped.
  Buffer at(std::int64_t offset, std::int64_t bytes);

 private:
  std::int64_t file_bytes() const;

  FileDescriptor file_;
  std::int64_t used_bytes_ = 0;
  std::int64_t known_bytes_ = 0;  // The file is at least this long.
  Buffer mapping_;
  std::int64_t mapped_bytes_ = 0;
};

// Lends segments, and takes them back for another use. New memory costs about as much as a copy,
// since the system must clear it. Thread-safe.
class SegmentStock : public std::enable_shared_from_this<SegmentStock> {
 public:
  // Keeps up to `capacity` segments, whether idle or lent, and each holds a descriptor.
  explicit SegmentStock(std::size_t capacity);

  std::unique_ptr<Segment> take();
  void give_back(std::unique_ptr<Segment> segment);
  // Returns the first `bytes` of `segment`, which comes back when their last owner lets go.
  Buffer lend(std::unique_ptr<Segment> segment, std::int64_t bytes);
  void free_idle();

 private:
  const std::size_t capacity_;
  const pid_t owner_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Segment>> idle_;
  std::size_t lent_count_ = 0;
};

}  // namespace headrace
