#include "tools/cli/sample_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/file.h"
#include "core/limits.h"
#include "core/system/log.h"
#include "formats/records/npy.h"

namespace headrace::cli {
namespace {

namespace fs = std::filesystem;

fs::path make_folder(fs::path folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_on_file(folder, "create the folder", error.value());
  return folder;
}

// One past the highest number in the folder, since the user may have taken earlier files away.
std::int64_t count_samples(const fs::path& folder) {
  std::int64_t count = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() != ".npy") continue;
    const std::string stem = entry->path().stem();
    std::int64_t number = 0;
    std::from_chars(stem.data(), stem.data() + stem.size(), number);
    count = std::max(count, std::min(number, limits::kSamples) + 1);
  }
  if (error) fail_on_file(folder, "list the folder", error.value());
  return count;
}

}  // namespace

SampleWriter::SampleWriter(fs::path folder, const Plan& plan, const Checkpoint& start,
                           bool is_resumed)
    : folder_(make_folder(std::move(folder))), journal_(folder_, start.job) {
  std::int64_t whole_count = limits::kSamples;
  for (const auto& [name, port] : plan.outputs) {
    if (name.empty() || name == "." || name == ".." ||
        name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      throw GraphError(fmt::format("--out cannot name a folder after output '{}'", name));
    }
    outputs_.push_back(name);
    const std::int64_t count = count_samples(make_folder(folder_ / name));
    held_ = std::max(held_, count);
    whole_count = std::min(whole_count, count);
  }
  if (held_ == 0) {
    journal_.keep({});
  } else if (is_resumed) {
    resume(start, whole_count);
  } else {
    throw FileError(folder_, "already holds samples; remove them, or give --out another folder");
  }
  reach(start.position);
}

void SampleWriter::resume(const Checkpoint& start, std::int64_t whole_count) {
  std::vector<OutJournal::Entry> entries = journal_.read();
  const auto later =
      std::ranges::upper_bound(entries, start.position, {}, &OutJournal::Entry::position);
  may_replace_ = !entries.empty();
  if (entries.empty()) {
    count_ = start.samples_delivered;  // Right if the checkpoint is this rank's own.
  } else if (later == entries.begin()) {
    count_ = later->count;
  } else if (const OutJournal::Entry& before = *std::prev(later);
             before.position == start.position ||
             (later != entries.end() && later->count == before.count)) {
    count_ = before.count;
  } else if (later == entries.end()) {
    count_ = whole_count;
    log_warning(fmt::format(
        "{}: its samples end at place {} of epoch {}, but the checkpoint is at place {} of epoch "
        "{}; this run does not write those between",
        folder_.string(), before.position.consumed, before.position.epoch, start.position.consumed,
        start.position.epoch));
  } else {
    throw FileError(folder_,
                    "the checkpoint lies within one of the steps that are stored there; give --out "
                    "another folder");
  }
  count_ = std::min(count_, held_);
  entries.erase(std::ranges::lower_bound(entries, start.position, {}, &OutJournal::Entry::position),
                entries.end());
  journal_.keep(entries);
}

fs::path SampleWriter::path_of(const std::string& output, std::int64_t count) const {
  return folder_ / output / fmt::format("{:08}.npy", count);
}

void SampleWriter::make_way(const fs::path& path, const std::string& contents) {
  // A kill can have cut the file short.
  if (!fs::exists(path) || contents.starts_with(read_file(path, INT64_MAX))) return;
  if (!may_replace_) {
    throw FileError(path,
                    "holds another sample, and may be from before the checkpoint; resume from this "
                    "rank's own checkpoint, or give --out another folder");
  }
  log_warning(
      fmt::format("{}: replacing samples {} to {}, which an earlier run wrote past the checkpoint",
                  folder_.string(), count_, held_ - 1));
  for (; held_ > count_; --held_) {
    for (const std::string& output : outputs_) fs::remove(path_of(output, held_ - 1));
  }
}

void SampleWriter::write(const StepResult& step) {
  reach({step.epoch, 0});  // The end of a stream's epoch may have come without a step.
  for (std::int64_t index = 0; index < step.valid_count; ++index, ++count_) {
    for (const auto& [name, batch] : step.outputs) {
      if (count_ < held_) make_way(path_of(name, count_), to_npy(batch[index]));
    }
    for (const auto& [name, batch] : step.outputs)
      write_file(path_of(name, count_), to_npy(batch[index]));
  }
}

void SampleWriter::reach(Position position) {
  // An entry would vouch for the older files after it, of which nothing may be known.
  if (may_replace_ || count_ >= held_) journal_.add({position, count_});
}

void SampleWriter::finish() const {
  if (count_ >= held_) return;
  log_warning(fmt::format("{}: samples {} to {} are from an earlier run, which went further",
                          folder_.string(), count_, held_ - 1));
}

}  // namespace headrace::cli
