#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/tensor.h"

namespace headrace {

// Why a sample has no value. It travels in the sample's place, so that the error policy is applied
// once, at the outputs, to all branches alike.
struct SampleGap {
  enum class Kind : std::uint8_t {
    absent,         // It took another branch of a conditional.
    end_of_stream,  // A streamed source had no more samples.
    bad_sample,     // Subject to the error policy.
    machine_fault,  // Another machine may compute it. If none can, it stops the job.
    fatal,          // Stops the job under every policy.
  };

  Kind kind = Kind::fatal;
  std::string message{};  // Names the operator, its source line, the file and the sample.
  // Set for a bad sample whose file was missing or forbidden on the machine that tried to read it.
  bool is_unreadable = false;

  static Kind kind_for(FaultOwner owner);
  // Whose fault it is. A gap that is no fault counts as the job's.
  FaultOwner owner() const;

  // The gap that all absent samples share.
  static const std::shared_ptr<const SampleGap>& absent();
};

struct Sample {
  Tensor tensor{};
  std::shared_ptr<const std::string> origin{};  // The file that it came from, if any.
  std::shared_ptr<const SampleGap> gap{};

  bool is_absent() const { return gap && gap->kind == SampleGap::Kind::absent; }
};

// A point in the work queued on a GPU.
class DeviceEvent {
 public:
  DeviceEvent() = default;
  DeviceEvent(const DeviceEvent&) = delete;
  DeviceEvent& operator=(const DeviceEvent&) = delete;
  virtual ~DeviceEvent() = default;

  // Never waits. Throws Error if the device has faulted.
  virtual bool is_done() const = 0;
};

using SharedEvent = std::shared_ptr<const DeviceEvent>;

// The samples of one step on one edge. They share a dtype, rank and layout, but not always a shape.
struct Batch {
  TensorSpec spec{};
  std::vector<Sample> samples{};
  std::vector<SharedEvent> ready{};  // On a GPU, the elements are valid only after all of these.

  std::size_t size() const { return samples.size(); }
  const Tensor& operator[](std::size_t index) const { return samples[index].tensor; }
  std::int64_t size_bytes() const;
  bool lies_side_by_side() const;

  // All samples as one tensor with the batch axis outermost. Shares their memory when they lie
  // side by side, and copies otherwise, which only a CPU batch can. Throws Error if their shapes
  // differ.
  Tensor stacked() const;
};

// A batch never changes once it is sent.
using SharedBatch = std::shared_ptr<const Batch>;

struct NamedBatch {
  std::string name{};
  Batch batch{};
};

// True if `spec` describes every sample of `batch` that has no gap. An empty layout admits any.
bool fits(const Batch& batch, const TensorSpec& spec);

// Looks at sample `index` in all of `batches`, and returns its gravest gap, or null if it has none.
// Later kinds are graver, and the first batch wins a tie.
std::shared_ptr<const SampleGap> gravest_gap(const std::vector<SharedBatch>& batches,
                                             std::size_t index);
// The same, but null for a sample that is only absent.
std::shared_ptr<const SampleGap> gravest_failure(const std::vector<SharedBatch>& batches,
                                                 std::size_t index);

}  // namespace headrace
