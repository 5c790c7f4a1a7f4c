#pragma once

#include <sys/types.h>

#include <filesystem>
#include <set>
#include <string>

#include "core/file.h"

namespace headrace {

// Tells other jobs and processes which entries of the cache a running job needs. It is a file of
// their names, locked for as long as the job runs. So it takes one descriptor however many entries
// there are, and a job that is killed holds nothing. Hold the cache's lock for every call.
class Lease {
 public:
  // Throws FileError or MachineError.
  explicit Lease(const std::filesystem::path& cache_folder);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  void add(const std::string& name);
  bool holds(const std::string& name) const { return names_.contains(name); }

  // The names in all leases of running jobs. It removes the leases of others.
  static std::set<std::string> all_held(const std::filesystem::path& cache_folder);

 private:
  std::filesystem::path path_;
  FileDescriptor file_;
  pid_t owner_;
  std::set<std::string> names_;
};

}  // namespace headrace
