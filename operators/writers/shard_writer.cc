#include "operators/writers/shard_writer.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

namespace headrace {

namespace fs = std::filesystem;

namespace {

fs::path claim_path(const fs::path& folder, const ShardFormat& format) {
  return folder / fmt::format(".headrace-{}.job", format.extension);
}

}  // namespace

ShardWriter::ShardWriter(fs::path folder, ShardFormat format, std::int64_t places_per_shard,
                         const JobIdentity& job)
    : folder_(std::move(folder)),
      lock_(open(claim_path(folder_, format).replace_extension(".lock").c_str(),
                 O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666)),
      format_(std::move(format)),
      places_per_shard_(places_per_shard),
      shards_per_epoch_((job.dataset_size + places_per_shard - 1) / places_per_shard) {
  claim_folder(job);
  while (fs::exists(path_of(shard_))) ++shard_;
}

fs::path ShardWriter::path_of(std::int64_t shard) const {
  return folder_ / fmt::format("shard-{:06}.{}", shard, format_.extension);
}

// The job's identity is kept as a checkpoint at its start.
void ShardWriter::claim_folder(const JobIdentity& job) const {
  const fs::path claim = claim_path(folder_, format_);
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
  return {shard_ / shards_per_epoch_, shard_ % shards_per_epoch_ * places_per_shard_};
}

DraftFile& ShardWriter::draft() {
  if (!draft_) draft_.emplace(path_of(shard_)).append(format_.header(0));
  return *draft_;
}

void ShardWriter::move_on() {
  if (!shard_exists_) {
    draft().append(format_.trailer);
    draft().overwrite_start(format_.header(records_));
    draft().publish();
  }
  draft_.reset();
  records_ = 0;
  shard_exists_ = fs::exists(path_of(++shard_));
}

void ShardWriter::reach(Position next) {
  while (shard_ < next.epoch * shards_per_epoch_ + next.consumed / places_per_shard_) move_on();
}

void ShardWriter::write(Position place, std::string_view record) {
  reach(place);
  if (shard_exists_ || place < first_missing()) return;
  draft().append(record);
  ++records_;
}

}  // namespace headrace
