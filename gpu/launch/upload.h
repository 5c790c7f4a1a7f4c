#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "gpu/accelerator.h"
#include "gpu/launch/table.h"

namespace headrace::gpu {

// Bytes that are written on the host and then uploaded in one copy. Both of its buffers go into
// `held`, since the copy and the kernel run after this object is gone.
class Upload {
 public:
  // `bytes` is the sum of the parts' sizes, each `Table::padded`.
  Upload(BufferPool& pinned, BufferPool& device, std::int64_t bytes, std::vector<Buffer>& held)
      : host_(held.emplace_back(pinned.take(bytes)).get()),
        device_(held.emplace_back(device.take(bytes)).get()) {}

  // Appends a part, and returns the address that it will have on the device.
  template <typename T>
  T* add(std::span<const T> part) {
    std::ranges::copy(std::as_bytes(part), host_ + used_);
    return reinterpret_cast<T*>(device_ + std::exchange(used_, used_ + size_of(part)));
  }
  template <typename T>
  T* add(const std::vector<T>& part) {
    return add(std::span(part));
  }
  void send(Stream& stream) const { stream.copy(device_, host_, used_); }

  // The room that a part takes.
  static std::int64_t size_of(const auto& part) {
    return Table::padded(static_cast<std::int64_t>(std::span(part).size_bytes()));
  }

 private:
  std::byte* host_;
  std::byte* device_;
  std::int64_t used_ = 0;
};

// The tasks of a launch, and which block belongs to which. launch_batch.cc has an example.
template <typename Task>
class Grid {
 public:
  void add(Task task, std::int64_t block_count) {
    task.first_block = std::ssize(task_of_block_);
    task_of_block_.insert(task_of_block_.end(), block_count,
                          static_cast<std::int32_t>(tasks_.size()));
    tasks_.push_back(task);
  }

  std::vector<Task>& tasks() { return tasks_; }
  std::int64_t size_bytes() const {
    return Upload::size_of(tasks_) + Upload::size_of(task_of_block_);
  }

  Launch add_to(Upload& upload, Kernel kernel) const {
    return {kernel, upload.add(tasks_), upload.add(task_of_block_), std::ssize(task_of_block_)};
  }
  // For the last part of an upload.
  Launch finish(Kernel kernel, Upload& upload, Stream& stream) const {
    const Launch launch = add_to(upload, kernel);
    upload.send(stream);
    return launch;
  }

 private:
  std::vector<Task> tasks_;
  std::vector<std::int32_t> task_of_block_;
};

}  // namespace headrace::gpu
