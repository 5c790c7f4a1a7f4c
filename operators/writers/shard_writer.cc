#include "operators/writers/shard_writer.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

namespace headrace {

namespace fs = std::filesystem;

namespace {

fs::path claim_path(const fs::path& folder, const ShardFormat& format) {
  return folder / fmt::format(".headrace-{}.job", format.extension);
}

bool is_there(const fs::path& path) {
  if (access(path.c_str(), F_OK) == 0) return true;
  if (errno != ENOENT) fail_on_file(path, "look for it");
  return false;
}

}  // namespace

ShardWriter::ShardWriter(fs::path folder, ShardFormat format, std::int64_t places_per_shard,
                         const JobIdentity& job)
    : folder_(std::move(folder)),
      lock_(open(claim_path(folder_, format).replace_extension(".lock").c_str(),
                 O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666)),
      format_(std::move(format)),
      places_per_shard_(places_per_shard),
      places_per_epoch_(job.dataset_size),
      shards_per_epoch_((job.dataset_size + places_per_shard - 1) / places_per_shard) {
  claim_folder(job);
}

fs::path ShardWriter::path_of(std::int64_t shard) const {
  return folder_ / fmt::format("shard-{:06}.{}", shard, format_.extension);
}

fs::path ShardWriter::marker_of(std::int64_t shard) const {
  return folder_ / fmt::format(".headrace-{}.{:06}.incomplete", format_.extension, shard);
}

std::int64_t ShardWriter::shard_at(Position position) const {
  // Avoids an overflow. No job gets that far, but a caller may ask for any epoch.
  if (position.epoch >= INT64_MAX / shards_per_epoch_) return INT64_MAX;
  return position.epoch * shards_per_epoch_ + position.consumed / places_per_shard_;
}

Position ShardWriter::start_of(std::int64_t shard) const {
  return {shard / shards_per_epoch_, shard % shards_per_epoch_ * places_per_shard_};
}

// Locks the folder, removes stale drafts, and checks that any shards there are this job's. The
// folder records its job in a file, which is a checkpoint at that job's start.
void ShardWriter::claim_folder(const JobIdentity& job) const {
  const fs::path claim = claim_path(folder_, format_);
  if (lock_.number() < 0) fail_on_file(folder_, "write");
  if (flock(lock_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw FileError(folder_, "another job or writer is writing there");
  bool has_shards = false;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with("shard-") || name.find("." + format_.extension) == std::string::npos)
      continue;
    if (name.ends_with(DraftFile::kSuffix)) {
      fs::remove(entry.path());  // Left by a job that was killed.
    } else {
      has_shards = true;
    }
  }
  if (!has_shards) return Checkpoint{job}.save(claim);
  try {
    Checkpoint::load(claim).check_matches(job);
  } catch (const CheckpointError& error) {
    throw FileError(
        folder_,
        fmt::format("holds the shards of another job; remove them, or choose another path ({})",
                    error.what()));
  }
}

Position ShardWriter::first_missing() const {
  std::int64_t shard = 0;
  while (is_there(path_of(shard))) ++shard;
  return start_of(shard);
}

std::vector<Position> ShardWriter::incomplete() const {
  std::vector<Position> starts;
  for (std::int64_t shard = 0; is_there(path_of(shard)); ++shard) {
    if (is_there(marker_of(shard))) starts.push_back(start_of(shard));
  }
  return starts;
}

void ShardWriter::start(Position position, bool mends) {
  mends_ = mends;
  const std::int64_t shard = shard_at(position);
  open_shard(shard, mends && position == start_of(shard));
}

void ShardWriter::open_shard(std::int64_t shard, bool may_replace) {
  draft_.reset();
  records_ = 0;
  record_bytes_.clear();
  has_replacement_ = false;
  shard_ = shard;
  keeps_shard_ = is_there(path_of(shard)) && !(may_replace && is_there(marker_of(shard)));
}

DraftFile& ShardWriter::draft() {
  if (!draft_) draft_.emplace(path_of(shard_)).append(format_.header(0));
  return *draft_;
}

// The file that says "incomplete" is written before the shard appears, and removed only after a
// complete shard has replaced it. So whenever the job is killed, no incomplete shard lacks one.
void ShardWriter::publish() {
  const std::int64_t places =
      std::min(places_per_shard_, places_per_epoch_ - start_of(shard_).consumed);
  const bool is_complete = records_ == places && !has_replacement_;
  const fs::path marker = marker_of(shard_);
  if (!is_complete) write_file_atomically(marker, "");
  draft().append(format_.trailer);
  draft().overwrite_start(format_.header(records_));
  // First, since a shard counts as made once it is there.
  if (format_.index) {
    write_file_atomically(path_of(shard_).replace_extension(format_.index_extension),
                          format_.index(record_bytes_));
  }
  draft().publish();
  if (is_complete && unlink(marker.c_str()) != 0 && errno != ENOENT) fail_on_file(marker, "remove");
}

void ShardWriter::reach(Position next) {
  for (; shard_ < shard_at(next); open_shard(shard_ + 1, mends_)) {
    if (!keeps_shard_) publish();
  }
}

void ShardWriter::write(Position place, std::string_view record, bool is_replacement) {
  reach(place);
  if (keeps_shard_) return;
  draft().append(record);
  ++records_;
  if (format_.index) record_bytes_.push_back(std::ssize(record));
  has_replacement_ = has_replacement_ || is_replacement;
}

}  // namespace headrace
