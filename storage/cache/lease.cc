#include "storage/cache/lease.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <random>

#include "core/system/text.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLeaseFolder = "leases";
constexpr const char* kLeaseExtension = ".lease";

fs::path new_lease_path(const fs::path& cache_folder) {
  std::error_code opening_reports_it;
  fs::create_directories(cache_folder / kLeaseFolder, opening_reports_it);
  std::random_device random;
  return cache_folder / kLeaseFolder /
         fmt::format("{:08x}{:08x}{}", random(), random(), kLeaseExtension);
}

}  // namespace

Lease::Lease(const fs::path& cache_folder)
    : path_(new_lease_path(cache_folder)),
      file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666)),
      owner_(getpid()) {
  if (file_.number() < 0) fail_on_file(path_, "create");
  // On a file system without locks, others cannot take one either, and so count the job as running.
  TEMP_FAILURE_RETRY(flock(file_.number(), LOCK_EX));
}

Lease::~Lease() {
  if (owner_ == getpid()) unlink(path_.c_str());  // A forked child leaves its parent's alone.
}

void Lease::add(const std::string& name) {
  if (!names_.insert(name).second) return;
  const std::string line = name + '\n';
  if (write(file_.number(), line.data(), line.size()) != std::ssize(line))
    fail_on_file(path_, "write", ENOSPC);
}

std::set<std::string> Lease::all_held(const fs::path& cache_folder) {
  std::set<std::string> names;
  std::error_code there_are_none;
  for (const fs::path& path : fs::directory_iterator(cache_folder / kLeaseFolder, there_are_none)) {
    if (path.extension() != kLeaseExtension) continue;
    try {
      const FileDescriptor probe(open_for_reading(path));
      if (flock(probe.number(), LOCK_SH | LOCK_NB) == 0) {
        unlink(path.c_str());
        continue;
      }
      for (std::string& name : split(read_file(path, INT64_MAX), '\n'))
        names.insert(std::move(name));
    } catch (const UnreadableFile&) {
      continue;  // Its job has just ended.
    }
  }
  return names;
}

}  // namespace headrace
