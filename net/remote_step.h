#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "net/messages.h"
#include "operators/remote_part.h"

namespace headrace::net {

// One step of a run_graph stage: makes its requests, and fills its outputs from the answers.
// `sample` picks one sample of it; without, all are meant.
class RemoteStep {
 public:
  RemoteStep(const PartRequest& part, std::shared_ptr<StageWork> work, std::function<void()> done);

  std::int64_t size() const { return std::ssize(work_->step->sample_ids); }
  Run request(std::uint64_t handle, std::optional<std::int64_t> sample) const;
  // Anything but a result of the declared types fails the step.
  void accept(const Body& answer, std::optional<std::int64_t> sample, const std::string& node);
  void fail(const std::string& reason);
  void finish() const { done_(); }

  // What a node calls the one sample that it is about to compute.
  void note_probe(std::string sample_name) { probe_name_ = std::move(sample_name); }
  std::string describe_sample(std::int64_t sample) const;

 private:
  std::int64_t sample_id(std::int64_t sample) const { return work_->step->sample_ids[sample]; }
  void take(const Result& result, std::int64_t first, std::int64_t count, const std::string& node);

  const PartRequest* part_;
  std::shared_ptr<StageWork> work_;
  std::function<void()> done_;
  std::string probe_name_;
  bool has_failed_ = false;
};

}  // namespace headrace::net
