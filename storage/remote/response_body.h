#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace headrace {

// Gives memory for a file's bytes. It is called again if a download starts over.
using AllocateBytes = std::function<std::span<std::byte>(std::int64_t bytes)>;

// What all tries at a request have received. Where the server announces a size, the bytes go
// straight to the caller's memory.
class ResponseBody {
 public:
  // `allocate` may be empty.
  explicit ResponseBody(AllocateBytes allocate) : allocate_(std::move(allocate)) {}

  std::int64_t size() const { return size_; }

  void clear() {
    size_ = 0;
    staged_.clear();
    placed_ = {};
  }

  // Negative if unknown. Only the size that comes before the first byte counts.
  void expect(std::int64_t bytes) {
    if (size_ > 0) return;
    placed_ = allocate_ && bytes > 0 ? allocate_(bytes) : std::span<std::byte>();
    if (placed_.empty()) staged_.reserve(std::max<std::int64_t>(bytes, 0));
  }

  // Returns false if the bytes do not fit the announced size.
  [[nodiscard]] bool append(std::string_view data) {
    if (placed_.empty()) {
      staged_ += data;
    } else if (std::ssize(data) <= std::ssize(placed_) - size_) {
      data.copy(reinterpret_cast<char*>(placed_.data()) + size_, data.size());
    } else {
      return false;
    }
    size_ += std::ssize(data);
    return true;
  }

  // Returns the bytes, unless the caller gave memory for them.
  std::string finish() {
    if (!allocate_) return std::move(staged_);
    if (placed_.empty() || size_ == 0)
      staged_.copy(reinterpret_cast<char*>(allocate_(size_).data()), staged_.size());
    return {};
  }

 private:
  AllocateBytes allocate_;
  std::span<std::byte> placed_;
  std::string staged_;
  std::int64_t size_ = 0;
};

}  // namespace headrace
