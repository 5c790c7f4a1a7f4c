#include "storage/cache/leases.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <utility>

#include "core/system/text.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLeaseExtension = ".lease";

bool has_prefix(const std::set<std::string>& names, const std::string& prefix) {
  const auto found = names.lower_bound(prefix);
  return found != names.end() && found->starts_with(prefix);
}

}  // namespace

Leases::~Leases() {
  if (owner_ == getpid()) unlink(own_path_.c_str());  // A forked child leaves its parent's alone.
}

void Leases::append(const std::string& lines) {
  if (write(own_file_->number(), lines.data(), lines.size()) == std::ssize(lines)) return;
  unlink(own_path_.c_str());  // It may end in half a name. The next call starts anew.
  fail_on_file(own_path_, "write", ENOSPC);
}

void Leases::hold(const std::string& name) {
  const bool is_new = own_names_.insert(name).second;
  if (own_file_ && access(own_path_.c_str(), F_OK) == 0) {
    if (is_new) append(name + '\n');
    return;
  }
  std::error_code opening_reports_it;
  fs::create_directories(folder_, opening_reports_it);
  std::random_device random;
  own_path_ = folder_ / fmt::format("{:08x}{:08x}{}", random(), random(), kLeaseExtension);
  const int file = open(own_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) fail_on_file(own_path_, "create");
  own_file_.emplace(file);
  owner_ = getpid();
  // On a file system without locks, others cannot take one either, and so count the job as running.
  TEMP_FAILURE_RETRY(flock(file, LOCK_EX));
  append(fmt::format("{}\n", fmt::join(own_names_, "\n")));
}

void Leases::refresh() {
  std::map<fs::path, Other> known = std::exchange(others_, {});
  std::error_code there_are_none;
  for (const fs::path& path : fs::directory_iterator(folder_, there_are_none)) {
    if (path.extension() != kLeaseExtension || path == own_path_) continue;
    try {
      const int descriptor = open_for_reading(path);
      const InputFile file(descriptor, path, INT64_MAX);
      if (flock(descriptor, LOCK_SH | LOCK_NB) == 0) {
        unlink(path.c_str());
        continue;
      }
      Other& other = others_[path] = std::move(known[path]);
      if (file.size_bytes() <= other.bytes_read) continue;
      std::string lines(file.size_bytes() - other.bytes_read, '\0');
      file.read(other.bytes_read, std::as_writable_bytes(std::span(lines)));
      other.bytes_read = file.size_bytes();
      for (std::string& name : split(lines, '\n')) other.names.insert(std::move(name));
    } catch (const UnreadableFile&) {
      continue;  // Its job has just ended.
    }
  }
}

bool Leases::is_held(const std::string& prefix) const {
  return has_prefix(own_names_, prefix) || is_held_by_others(prefix);
}

bool Leases::is_held_by_others(const std::string& prefix) const {
  return std::ranges::any_of(
      others_, [&](const auto& other) { return has_prefix(other.second.names, prefix); });
}

}  // namespace headrace
