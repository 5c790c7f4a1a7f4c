#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "operators/workers/parcel.h"
#include "operators/workers/segment.h"

namespace headrace {

// The start of a request's segment holds the worker's mark, as an int64.
inline constexpr std::int64_t kMarkBytes = sizeof(std::int64_t);
inline constexpr std::int64_t kNoMark = -1;

// A worker process's end of its connection to a WorkerPool. The worker calls `receive`, answers
// each sample in turn with `give` or `refuse`, and calls `send`.
class WorkerLink {
 public:
  explicit WorkerLink(int socket) : socket_(socket) {}

  // Waits for a step. Returns false once the pool has let this worker go.
  bool receive();
  const Parcel& request() const { return request_; }
  // It is valid only until `send`.
  Tensor input(const Parcel::Placed& placed) const;

  // Says what the worker is about to do, by any number from 0 on. If it dies, the pool reads the
  // number. Work that has killed several workers is listed in Parcel::killers for the next one.
  void mark(std::int64_t number) const;

  // Copies a sample's tensors into shared memory. Those of each output lie side by side, so that
  // they make a batch without another copy.
  void give(const std::vector<Tensor>& tensors);
  void refuse(Fault fault) { reply_.samples.push_back({.fault = std::move(fault)}); }
  // For an answer that is not by sample: the memory that the pool will get.
  Segment& memory() const { return *outputs_; }

  // With a fault, the whole step fails.
  void send(std::optional<Fault> fault);

 private:
  struct Room {
    std::int64_t offset = 0;
    std::int64_t end = 0;
  };

  FileDescriptor socket_;
  Parcel request_;
  Parcel reply_;
  std::unique_ptr<Segment> inputs_;
  std::unique_ptr<Segment> outputs_;
  std::vector<Room> rooms_;  // What is left for each output.
};

// Starts a thread that ends this process soon after the process `owner` has ended.
void end_with_process(pid_t owner);

}  // namespace headrace
