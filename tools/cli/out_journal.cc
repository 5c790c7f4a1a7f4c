#include "tools/cli/out_journal.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <sstream>

#include "core/limits.h"

namespace headrace::cli {
namespace {

std::string line_of(const OutJournal::Entry& entry) {
  return fmt::format("{} {} {}\n", entry.position.epoch, entry.position.consumed, entry.count);
}

}  // namespace

OutJournal::OutJournal(const std::filesystem::path& folder, const JobIdentity& job)
    : path_(folder / ".headrace-out"),
      descriptor_(
          open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666)),
      heading_(fmt::format("headrace-out 1 {} {} {}\n", job.seed, job.graph_fingerprint,
                           job.dataset_fingerprint)) {
  if (descriptor_.number() < 0) fail_on_file(path_, "create");
  if (flock(descriptor_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw FileError(folder, "another run is writing there; give each rank its own --out folder");
}

std::vector<OutJournal::Entry> OutJournal::read() const {
  const std::string text = read_file(path_, limits::kFileListBytes);
  if (text.empty()) return {};
  if (!text.starts_with(heading_)) {
    throw FileError(path_.parent_path(),
                    "holds the samples of another job; remove them, or give --out another folder");
  }
  // A kill can cut the last line short.
  std::vector<Entry> entries;
  std::istringstream lines(text.substr(heading_.size()));
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    Entry entry;
    std::istringstream(line) >> entry.position.epoch >> entry.position.consumed >> entry.count;
    if (line_of(entry) != line + '\n' || entry.count < 0 ||
        (!entries.empty() && entry.position <= entries.back().position)) {
      throw FileError(path_, fmt::format("line {} is damaged; remove the file to go on without it",
                                         entries.size() + 2));
    }
    entries.push_back(entry);
  }
  return entries;
}

void OutJournal::keep(const std::vector<Entry>& entries) {
  std::size_t bytes = entries.empty() ? 0 : heading_.size();
  for (const Entry& entry : entries) bytes += line_of(entry).size();
  if (ftruncate(descriptor_.number(), static_cast<off_t>(bytes)) != 0) fail_on_file(path_, "write");
  if (entries.empty()) append(heading_);
  last_ = entries.empty() ? std::nullopt : std::optional(entries.back().position);
}

void OutJournal::add(const Entry& entry) {
  if (entry.position <= last_) return;
  append(line_of(entry));
  last_ = entry.position;
}

void OutJournal::append(const std::string& line) {
  const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor_.number(), line.data(), line.size()));
  if (written != std::ssize(line)) fail_on_file(path_, "write", written < 0 ? errno : ENOSPC);
}

}  // namespace headrace::cli
