#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "operators/sample_context.h"
#include "storage/storage.h"

namespace headrace {

// The reads that one record takes. A reader only names them here, so the same code serves a disk,
// which is read on the spot, and a server, for which no thread waits. Reads that depend on others,
// as a sample's do on its row of an index, are named in a later round, by `then`.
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
  void add(StartRead read) { reads_.push_back(std::move(read)); }
  // Runs `next` once all reads that have been added are done. It may add more.
  void then(std::function<void()> next) { next_.push_back(std::move(next)); }
  SampleContext& sample() const { return *sample_; }

  // Once they are read: the bytes of each file and part, in the order of their adding.
  const Tensor& operator[](std::size_t index) const { return *targets_.at(index); }
  std::size_t size() const { return targets_.size(); }
  bool empty() const { return targets_.empty(); }

  // For Reader.
  void read_now();
  // Runs what waits for no read. Returns whether reads are left, which `start` then begins.
  bool go_on();
  FinishRead start(ReadReady ready);

 private:
  Tensor& allocate(int output, std::int64_t bytes);

  SampleContext* sample_;
  const Storage* storage_;
  std::int64_t max_file_bytes_;
  std::vector<StartRead> reads_;
  std::vector<StartRead> started_;  // They hold their files open.
  std::vector<std::function<void()>> next_;
  // Deques, since reads point into them.
  std::deque<Tensor*> targets_;  // Null for a file whose size is not known yet.
  std::deque<Tensor> scratch_;
  // The files of one sample may learn their sizes on different threads.
  std::mutex allocating_;
};

}  // namespace headrace
