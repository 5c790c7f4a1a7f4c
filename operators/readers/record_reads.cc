#include "operators/readers/record_reads.h"

#include "core/file.h"

namespace headrace {

Tensor& RecordReads::allocate(int output, std::int64_t bytes) {
  if (output != kScratch) return sample_->allocate_output(output, {bytes});
  return scratch_.emplace_back(sample_->pool().take(DType::uint8, {bytes}));
}

void RecordReads::add_file(std::string location, int output) {
  Tensor** target = &targets_.emplace_back();
  AllocateBytes allocate_file = [this, target, output, location](std::int64_t bytes) {
    if (bytes == 0 && output != kScratch) throw FileError(location, "the file is empty");
    const std::scoped_lock lock(allocating_);
    if (*target == nullptr) {
      *target = &allocate(output, bytes);
    } else if ((*target)->size_bytes() != bytes) {  // It was replaced during the download.
      **target = sample_->pool().take(DType::uint8, {bytes});
    }
    return (*target)->mutable_bytes();
  };
  reads_.emplace_back(std::bind_front(&Storage::start_read_whole, storage_, std::move(location),
                                      max_file_bytes_, std::move(allocate_file)));
}

void RecordReads::add_parts(std::shared_ptr<const File> file, const std::vector<Part>& parts) {
  std::vector<FileRange> ranges;
  ranges.reserve(parts.size());
  for (const Part& part : parts) {
    Tensor* target = targets_.emplace_back(&allocate(part.output, part.size));
    ranges.push_back({part.offset, target->mutable_bytes()});
  }
  // At once, so that no descriptor stays open while the sample waits for others.
  if (!file->is_remote()) return file->read(ranges);
  reads_.emplace_back(std::bind_front(&File::start_read, std::move(file), std::move(ranges)));
}

bool RecordReads::go_on() {
  while (reads_.empty() && !next_.empty()) {
    for (const std::function<void()>& next : std::exchange(next_, {})) next();
  }
  return !reads_.empty();
}

FinishRead RecordReads::start(ReadReady ready) {
  started_ = std::exchange(reads_, {});
  return start_together(started_, std::move(ready));
}

void RecordReads::read_now() {
  while (go_on()) {
    for (const StartRead& start : std::exchange(reads_, {})) start([] {})();
  }
}

}  // namespace headrace
