#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/file.h"

namespace headrace {

// Says where a body of that many bytes goes. Offsets count from its start, and bytes that no range
// wants are dropped. It is called again if a download starts over.
using PlaceBytes = std::function<std::vector<FileRange>(std::int64_t bytes)>;

// Copies `data`, which starts at `offset`, into the ranges that it overlaps.
inline void scatter(std::string_view data, std::int64_t offset,
                    const std::vector<FileRange>& ranges) {
  for (const FileRange& range : ranges) {
    const std::int64_t begin = std::max(offset, range.offset);
    const std::int64_t end =
        std::min(offset + std::ssize(data), range.offset + std::ssize(range.destination));
    if (begin >= end) continue;
    data.copy(reinterpret_cast<char*>(&range.destination[begin - range.offset]), end - begin,
              begin - offset);
  }
}

// What all tries at a request have received. Where the server announces a size, the bytes go
// straight to the caller's memory.
class ResponseBody {
 public:
  // `place` may be empty.
  explicit ResponseBody(PlaceBytes place) : place_(std::move(place)) {}

  std::int64_t size() const { return size_; }

  void clear() {
    size_ = 0;
    staged_.clear();
    placed_bytes_ = 0;
  }

  // Negative if unknown. Only the size that comes before the first byte counts.
  void expect(std::int64_t bytes) {
    if (size_ > 0) return;
    placed_bytes_ = place_ ? std::max<std::int64_t>(bytes, 0) : 0;
    if (placed_bytes_ > 0) {
      ranges_ = place_(bytes);
    } else {
      staged_.reserve(std::max<std::int64_t>(bytes, 0));
    }
  }

  // Returns false if the bytes do not fit the announced size.
  [[nodiscard]] bool append(std::string_view data) {
    if (placed_bytes_ == 0) {
      staged_ += data;
    } else if (std::ssize(data) <= placed_bytes_ - size_) {
      scatter(data, size_, ranges_);
    } else {
      return false;
    }
    size_ += std::ssize(data);
    return true;
  }

  // Returns the bytes, unless the caller gave memory for them.
  std::string finish() {
    if (!place_) return std::move(staged_);
    if (placed_bytes_ == 0 || size_ == 0) scatter(staged_, 0, place_(size_));
    return {};
  }

 private:
  PlaceBytes place_;
  std::vector<FileRange> ranges_;
  std::int64_t placed_bytes_ =
      0;  // The size that `ranges_` were given for, or 0 if there are none.
  std::string staged_;
  std::int64_t size_ = 0;
};

}  // namespace headrace
