#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include <mutex>
#include "operators/sample_context.h"
#include "storage/storage.h"

namespace headrace {

// The reads that one record takes. A reader only names them here, so the same code serves a disk,
// which is read on the spot, and a server, for which no thread waits.
class RecordReads {
 public:
  // In place of an output's number: the bytes go into working memory.
  static constexpr int kScratch = -1;

  struct Part {
    std::int64_t offset = 0;
    std::int64_t size = 0;
    int output = kScratch;
  };

  // `sample` and `storage` must outlive it.
  RecordReads(SampleContext& sample, const Storage& storage, std::int64_t max_file_bytes)
      : sample_(&sample), storage_(&storage), max_file_bytes_(max_file_bytes) {}
  RecordReads(const RecordReads&) = delete;
  RecordReads& operator=(const RecordReads&) = delete;
  ~RecordReads() = default;

  // A file that becomes an output must not be empty.
  void add_file(std::string location, int output);
  void add_parts(std::shared_ptr<const File> file, const std::vector<Part>& parts);

  // Once they are read: the bytes of each file and part, in the order of their adding.
  const Tensor& operator[](std::size_t index) const { return *targets_.at(index); }
  bool empty() const { return targets_.empty(); }

  // For Reader.
  void read_now() const;
  FinishRead start(ReadReady ready) const { return start_together(reads_, std::move(ready)); }

 private:
  Tensor& allocate(int output, std::int64_t bytes);

  SampleContext* sample_;
  const Storage* storage_;
  std::int64_t max_file_bytes_;
  std::vector<StartRead> reads_;
  // Deques, since reads point into them.
  std::deque<Tensor*> targets_;  // Null for a file whose size is not known yet.
  std::deque<Tensor> scratch_;
  // The files of one sample may learn their sizes on different threads.
  std::mutex allocating_;
};

}  // namespace headrace
