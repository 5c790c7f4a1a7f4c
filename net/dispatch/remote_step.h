#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/messages.h"
#include "operators/remote_part.h"

namespace headrace::net {

// Places within a step, in rising order.
using Places = std::vector<std::int64_t>;

// One node's answer for some or all of the samples of a step.
struct Computed {
  Places places{};
  // One batch for each fetch of the part, with a sample for each place.
  std::vector<Batch> fetches{};
  // For each place, the failure that arose on the node, or null. A failure that was sent to the
  // node in a feed does not count.
  std::vector<std::shared_ptr<const SampleGap>> failures{};

  // The first failure of that kind, or null.
  const SampleGap* find(SampleGap::Kind kind) const;
};

// One step of a run_graph stage: makes its requests, reads the answers, and fills its outputs.
class RemoteStep {
 public:
  RemoteStep(const PartRequest& part, std::shared_ptr<StageWork> work, std::function<void()> done);

  std::int64_t size() const { return std::ssize(work_->step->sample_ids); }
  Places all_places() const;
  Run request(std::uint64_t handle, const Places& places) const;
  // Throws Error unless it is a result of the declared types.
  Computed read(Body answer, Places places) const;

  // Each of these two ends the step and calls `done`. `whole` must cover all places of the step.
  void deliver(const Computed& whole, const std::string& node);
  void fail(SampleGap::Kind kind, const std::string& reason);

  // `origin` may be null.
  std::string describe_sample(std::int64_t place, const std::string* origin = nullptr) const;
  std::string describe() const;
  const std::string& fetch_name(std::size_t fetch) const { return part_->fetches[fetch]; }

 private:
  const PartRequest* part_;
  std::shared_ptr<StageWork> work_;
  std::function<void()> done_;
};

}  // namespace headrace::net
