#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "engine/step_result.h"
#include "graph/plan.h"
#include "tools/cli/out_journal.h"

namespace headrace::cli {

// Writes `FOLDER/<output>/<count>.npy` for every valid sample.
class SampleWriter {
 public:
  // A fresh job refuses a folder that holds samples. A resumed one goes on after the samples that
  // the folder held at the position of `start`.
  SampleWriter(std::filesystem::path folder, const Plan& plan, const Checkpoint& start,
               bool is_resumed);

  void write(const StepResult& step);
  // Says that all samples before `position` have been written. It must come before a checkpoint at
  // that position is saved.
  void reach(Position position);
  // Warns if the folder still holds files that an earlier run wrote past this one's end.
  void finish() const;

 private:
  std::filesystem::path path_of(const std::string& output, std::int64_t count) const;
  void resume(const Checkpoint& start, std::int64_t whole_count);
  // Makes way for `contents` in place of a file that an earlier run wrote past the checkpoint.
  void make_way(const std::filesystem::path& path, const std::string& contents);

  std::filesystem::path folder_;
  OutJournal journal_;
  std::vector<std::string> outputs_;
  std::int64_t count_ = 0;
  std::int64_t held_ = 0;  // Files below this number may be there from earlier runs.
  // The journal shows that the files from `count_` on hold samples which the job delivers again.
  bool may_replace_ = false;
};

}  // namespace headrace::cli
