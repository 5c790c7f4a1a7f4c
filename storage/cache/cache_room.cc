#include "storage/cache/cache_room.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/file.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

// The user may have named a folder that holds other things too. Those are never counted or removed.
bool is_entry(const fs::path& path) {
  const std::string name = path.filename();
  return name.size() >= kCacheNameLength &&
         name.find_first_not_of("0123456789abcdef") >= kCacheNameLength;
}

// The same for a held file and its drafts.
std::string lease_name(const fs::path& path) {
  return path.parent_path().filename() / path.filename().string().substr(0, kCacheNameLength);
}

struct LockedOut {};

}  // namespace

CacheRoom::CacheRoom(CacheOptions options)
    : options_(std::move(options)),
      // File times come from a coarser clock, which lags.
      opened_(fs::file_time_type::clock::now() - std::chrono::milliseconds(20)),
      leases_(options_.folder) {}

std::int64_t CacheRoom::limit_of(Shelf shelf) const {
  if (shelf == Shelf::fetched_bytes) return options_.fetched_bytes.value();
  return shelf == Shelf::crop_indexes ? options_.crop_index_bytes.value() : INT64_MAX;
}

void CacheRoom::settle_limits(const Tally& tally) {
  if (options_.limit_bytes) {
    limit_bytes_ = tidy_bytes_ = *options_.limit_bytes;
    return;
  }
  const std::int64_t room =
      tally.total() + static_cast<std::int64_t>(std::min<std::uintmax_t>(
                          fs::space(options_.folder).available, CacheOptions::kMostBytes));
  limit_bytes_ = room / 10 * 9;
  const std::int64_t asked_for = limit_of(Shelf::fetched_bytes) + limit_of(Shelf::crop_indexes);
  tidy_bytes_ = std::min(*limit_bytes_, room / 2 + asked_for);
}

bool CacheRoom::reserve(Tally& tally, Shelf shelf, std::int64_t bytes) {
  if (!tally.is_known()) survey(tally);
  if (!limit_bytes_) settle_limits(tally);
  const auto fits = [&](std::int64_t limit) {
    return tally.of(shelf) + bytes <= limit_of(shelf) && tally.total() + bytes <= limit;
  };
  if (!fits(tidy_bytes_)) {
    // A process that died after reserving, or a user who cleaned up, leaves the tally too high.
    if (!unheld_) survey(tally);
    evict(tally, shelf, bytes, tidy_bytes_, opened_);
  }
  if (shelf == Shelf::held_files) {
    evict(tally, shelf, bytes, *limit_bytes_, Time::max());
    // Before a job is refused: others may have ended, or added entries, since the last survey.
    if (!fits(*limit_bytes_)) survey(tally);
    evict(tally, shelf, bytes, *limit_bytes_, Time::max());
  }
  if (!fits(*limit_bytes_)) return false;
  tally.add(shelf, bytes);
  return true;
}

void CacheRoom::survey(Tally& tally) {
  leases_.refresh();
  ByShelf<std::int64_t> bytes{};
  ByShelf<std::vector<Entry>> unheld;
  held_by_others_bytes_ = 0;
  for (std::size_t shelf = 0; shelf < bytes.size(); ++shelf) {
    std::error_code gone;
    for (const fs::directory_entry& file :
         fs::recursive_directory_iterator(options_.folder / kShelfFolders[shelf],
                                          fs::directory_options::skip_permission_denied, gone)) {
      if (!is_entry(file) || !file.is_regular_file(gone)) continue;
      const Entry entry{file.last_write_time(gone), file};
      const std::uintmax_t size = file.file_size(gone);
      if (gone) continue;
      bytes[shelf] += on_disk(size);
      if (shelf != index_of(Shelf::held_files) || !leases_.is_held(lease_name(file))) {
        unheld[shelf].push_back(entry);
      } else if (leases_.is_held_by_others(lease_name(file))) {
        held_by_others_bytes_ += on_disk(size);
      }
    }
    std::ranges::sort(unheld[shelf], std::greater(), &Entry::used);
  }
  unheld_ = std::move(unheld);
  tally.set(bytes);
  settle_limits(tally);
}

void CacheRoom::evict(Tally& tally, Shelf shelf, std::int64_t bytes, std::int64_t limit,
                      Time before) {
  const auto oldest_time = [](const std::vector<Entry>& entries) {
    return entries.empty() ? Time::max() : entries.back().used;
  };
  // False if none of them may go. What was used or held since the survey only leaves the list.
  const auto evict_oldest = [&](std::vector<Entry>& entries) {
    if (oldest_time(entries) >= before) return false;
    const auto from = static_cast<Shelf>(&entries - unheld_->data());
    const fs::path path = std::move(entries.back().path);
    entries.pop_back();
    if (from == Shelf::held_files) {
      leases_.refresh();
      if (leases_.is_held(lease_name(path))) return true;
    }
    std::error_code gone;
    if (fs::last_write_time(path, gone) < before) tally.remove(from, path);
    return true;
  };
  if (!unheld_) return;
  while (tally.of(shelf) + bytes > limit_of(shelf)) {
    if (!evict_oldest((*unheld_)[index_of(shelf)])) return;  // Room elsewhere would not help.
  }
  while (tally.total() + bytes > limit) {
    if (!evict_oldest(*std::ranges::min_element(*unheld_, {}, oldest_time))) return;
  }
}

bool CacheRoom::create_entry(Shelf shelf, const Path& path, std::int64_t bytes) try {
  if (on_disk(bytes) > limit_of(shelf)) return false;
  const std::scoped_lock lock(mutex_);
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::seconds(was_locked_out_ ? 0 : 2);
  was_locked_out_ = true;
  Tally tally(options_.folder, [deadline] {
    if (Clock::now() >= deadline) throw LockedOut();
  });
  was_locked_out_ = false;
  tally.remove(shelf, path);
  if (!reserve(tally, shelf, on_disk(bytes))) return false;
  fs::create_directories(path.parent_path());
  write_file(path, "");
  // These are stored unasked, and hold some of data that may be private: a crop index amounts to a
  // thumbnail, and a table may have captions. A summary is of no use without its table.
  if (shelf == Shelf::crop_indexes || path.extension() == ".table" ||
      path.extension() == ".summary")
    fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::resize_file(path, bytes);
  return true;
} catch (const LockedOut&) {
  return false;
}

Tally CacheRoom::take_turn(const Cancellation& cancellation) const {
  return {options_.folder, [&] { cancellation.check(); }};
}

void CacheRoom::hold(const Path& path, const Cancellation& cancellation) {
  const std::scoped_lock lock(mutex_);
  const Tally turn = take_turn(cancellation);
  leases_.hold(lease_name(path));
}

bool CacheRoom::grow(const Path& draft, std::int64_t bytes, const Cancellation& cancellation) {
  const std::scoped_lock lock(mutex_);
  Tally tally = take_turn(cancellation);
  if (!reserve(tally, Shelf::held_files, on_disk(bytes) - on_disk(fs::file_size(draft)))) {
    // In the same turn, so that its room serves the drafts of other threads.
    tally.remove(Shelf::held_files, draft);
    return false;
  }
  fs::resize_file(draft, bytes);
  return true;
}

void CacheRoom::publish(const Path& draft, const Path& path, const Cancellation& cancellation) {
  const std::scoped_lock lock(mutex_);
  Tally tally = take_turn(cancellation);
  std::error_code there_is_none;
  const std::uintmax_t old_size = fs::file_size(path, there_is_none);
  fs::rename(draft, path);
  if (!there_is_none) tally.add(Shelf::held_files, -on_disk(old_size));
}

void CacheRoom::remove(const Path& path, Spare spare, const Cancellation& cancellation) {
  if (!is_entry(path)) return;
  const std::scoped_lock lock(mutex_);
  Tally tally = take_turn(cancellation);
  if (spare != Spare::nobodys) leases_.refresh();
  if (spare == Spare::all_jobs && leases_.is_held(lease_name(path))) return;
  if (spare == Spare::other_jobs && leases_.is_held_by_others(lease_name(path))) return;
  tally.remove(Shelf::held_files, path);
}

void CacheRoom::remove_folders(const std::vector<Path>& folders, const Cancellation& cancellation) {
  const std::scoped_lock lock(mutex_);
  Tally tally = take_turn(cancellation);
  leases_.refresh();
  for (const Path& folder : folders) {
    if (!is_entry(folder) || leases_.is_held(folder.filename())) continue;
    std::error_code only_wastes_room;
    for (const Path& file : fs::directory_iterator(folder, only_wastes_room)) {
      if (is_entry(file)) tally.remove(Shelf::held_files, file);
    }
    fs::remove_all(folder, only_wastes_room);
  }
}

std::string CacheRoom::describe_shortage() {
  const std::scoped_lock lock(mutex_);
  std::string text =
      fmt::format("the cache in {} may take {} MiB{}", options_.folder.string(),
                  limit_bytes_.value_or(0) >> 20, options_.limit_bytes ? "" : " of its disk");
  if (held_by_others_bytes_ > 0)
    text += fmt::format(", of which other running jobs hold {}", held_by_others_bytes_ >> 20);
  return text;
}

}  // namespace headrace
