#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/file.h"

namespace headrace {

// Which files of the cache running jobs need, as one job sees it. Each job has a lease: a file of
// their names, which it keeps locked for as long as it runs. So a lease takes one descriptor
// however many names it has, and a job that is killed holds nothing.
//
// Hold the cache's lock for every call. Members throw FileError or MachineError.
class Leases {
 public:
  explicit Leases(const std::filesystem::path& cache_folder) : folder_(cache_folder / "leases") {}
  Leases(const Leases&) = delete;
  Leases& operator=(const Leases&) = delete;
  ~Leases();

  // Adds to this job's lease, and writes that anew if someone has deleted it.
  void hold(const std::string& name);

  // Takes in what other jobs have added since the last call, and removes the leases of dead jobs.
  void refresh();
  // These two ask for any name that starts with `prefix`.
  bool is_held(const std::string& prefix) const;
  bool is_held_by_others(const std::string& prefix) const;

 private:
  // Leases only grow, so each line is read once.
  struct Other {
    std::int64_t bytes_read = 0;
    std::set<std::string> names{};
  };

  void append(const std::string& lines);

  std::filesystem::path folder_;
  std::filesystem::path own_path_;
  std::optional<FileDescriptor> own_file_;  // Unset until something is held.
  pid_t owner_ = 0;
  std::set<std::string> own_names_;
  std::map<std::filesystem::path, Other> others_;
};

}  // namespace headrace
