#include "storage/cache/cache_room.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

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

int open_tally(const fs::path& folder) {
  const fs::path path = folder / "tally";
  const auto try_opening = [&] { return open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666); };
  int descriptor = try_opening();
  if (descriptor >= 0) return descriptor;
  fs::create_directories(folder);
  descriptor = try_opening();
  if (descriptor < 0) fail_on_file(path, "open");
  return descriptor;
}

}  // namespace

// While it lives, no other process changes the cache. It stores its counts as it goes.
class CacheRoom::Tally {
 public:
  explicit Tally(const fs::path& folder) : file_(open_tally(folder)) {
    // Without locks, as on some cluster file systems, counts can drift until the next survey.
    TEMP_FAILURE_RETRY(flock(file_.number(), LOCK_EX));
    is_known = pread(file_.number(), bytes.data(), sizeof(bytes), 0) == sizeof(bytes) &&
               std::ranges::all_of(bytes, [](std::int64_t count) {
                 return count >= 0 && count <= CacheOptions::kMostBytes;
               });
    if (!is_known) bytes = {};
  }
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;
  ~Tally() {
    // A tally that cannot be written is not read back either, and the next user counts the files.
    if (is_known) std::ignore = pwrite(file_.number(), bytes.data(), sizeof(bytes), 0);
    flock(file_.number(), LOCK_UN);  // A child that was forked meanwhile shares the descriptor.
  }

  std::int64_t total() const { return std::reduce(bytes.begin(), bytes.end()); }

  void remove(Shelf shelf, const fs::path& path) {
    std::error_code gone;
    const std::uintmax_t size = fs::file_size(path, gone);
    if (!gone && fs::remove(path, gone)) bytes[index_of(shelf)] -= on_disk(size);
  }

  ByShelf<std::int64_t> bytes{};
  bool is_known = false;

 private:
  FileDescriptor file_;
};

CacheRoom::CacheRoom(CacheOptions options)
    : options_(std::move(options)),
      // File times come from a coarser clock, which lags.
      opened_(fs::file_time_type::clock::now() - std::chrono::milliseconds(20)) {}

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

bool CacheRoom::reserve(Shelf shelf, std::int64_t bytes, const fs::path& replaced,
                        const std::function<void()>& take) {
  bytes = on_disk(bytes);
  if (bytes > limit_of(shelf)) return false;
  const std::scoped_lock lock(mutex_);
  Tally tally(options_.folder);
  if (!tally.is_known) survey(tally, opened_);
  if (!limit_bytes_) settle_limits(tally);
  if (!replaced.empty()) tally.remove(shelf, replaced);
  const auto fits = [&](std::int64_t limit) {
    return tally.bytes[index_of(shelf)] + bytes <= limit_of(shelf) &&
           tally.total() + bytes <= limit;
  };
  if (!fits(tidy_bytes_)) {
    // A process that died after reserving, or a user who cleaned up, leaves the tally too high.
    if (!unused_) survey(tally, opened_);
    evict(tally, shelf, bytes, tidy_bytes_, opened_);
  }
  if (shelf == Shelf::held_files && !fits(*limit_bytes_)) {
    evict(tally, shelf, bytes, *limit_bytes_, fs::file_time_type::max());
    if (!fits(*limit_bytes_)) survey(tally, fs::file_time_type::max());
    evict(tally, shelf, bytes, *limit_bytes_, fs::file_time_type::max());
  }
  if (!fits(*limit_bytes_)) return false;
  tally.bytes[index_of(shelf)] += bytes;
  take();
  return true;
}

void CacheRoom::survey(Tally& tally, fs::file_time_type unused_since) {
  const std::set<std::string> held = Lease::all_held(options_.folder);
  ByShelf<std::int64_t> bytes{};
  ByShelf<std::vector<Entry>> unused;
  held_by_others_bytes_ = 0;
  for (std::size_t shelf = 0; shelf < bytes.size(); ++shelf) {
    std::error_code gone;
    for (const fs::directory_entry& file :
         fs::recursive_directory_iterator(options_.folder / kShelfFolders[shelf], gone)) {
      if (!is_entry(file) || !file.is_regular_file(gone)) continue;
      const Entry entry{file.last_write_time(gone), file};
      const std::uintmax_t size = file.file_size(gone);
      if (gone) continue;
      bytes[shelf] += on_disk(size);
      if (shelf != index_of(Shelf::held_files) || !held.contains(lease_name(file))) {
        if (entry.used < unused_since) unused[shelf].push_back(entry);
      } else if (!lease_ || !lease_->holds(lease_name(file))) {
        held_by_others_bytes_ += on_disk(size);
      }
    }
    std::ranges::sort(unused[shelf], std::greater(), &Entry::used);
  }
  unused_ = std::move(unused);
  tally.bytes = bytes;
  tally.is_known = true;
}

void CacheRoom::evict(Tally& tally, Shelf shelf, std::int64_t bytes, std::int64_t limit,
                      fs::file_time_type unused_since) {
  std::optional<std::set<std::string>> held;  // A job may have started since the survey.
  const auto evict_oldest = [&](std::vector<Entry>& entries) {
    const auto from = static_cast<Shelf>(&entries - unused_->data());
    const fs::path path = std::move(entries.back().path);
    entries.pop_back();
    if (from == Shelf::held_files) {
      if (!held) held = Lease::all_held(options_.folder);
      if (held->contains(lease_name(path))) return;
    }
    std::error_code gone;
    if (fs::last_write_time(path, gone) < unused_since) tally.remove(from, path);
  };
  std::vector<Entry>& own = unused_.value()[index_of(shelf)];
  while (tally.bytes[index_of(shelf)] + bytes > limit_of(shelf)) {
    if (own.empty()) return;  // Room elsewhere would not help.
    evict_oldest(own);
  }
  while (tally.total() + bytes > limit) {
    const auto oldest = std::ranges::min_element(*unused_, {}, [](const auto& entries) {
      return entries.empty() ? fs::file_time_type::max() : entries.back().used;
    });
    if (oldest->empty()) return;
    evict_oldest(*oldest);
  }
}

void CacheRoom::remove_unless_held(const std::vector<fs::path>& paths) {
  if (paths.empty()) return;
  const std::scoped_lock lock(mutex_);
  Tally tally(options_.folder);
  const std::set<std::string> held = Lease::all_held(options_.folder);
  for (const fs::path& path : paths) {
    if (is_entry(path) && !held.contains(lease_name(path))) tally.remove(Shelf::held_files, path);
  }
}

void CacheRoom::discard(const fs::path& path) {
  const std::scoped_lock lock(mutex_);
  Tally(options_.folder).remove(Shelf::held_files, path);
}

void CacheRoom::replace(const fs::path& draft, const fs::path& path) {
  const std::scoped_lock lock(mutex_);
  Tally tally(options_.folder);
  std::error_code there_is_none;
  const std::uintmax_t old_size = fs::file_size(path, there_is_none);
  fs::rename(draft, path);
  if (!there_is_none) tally.bytes[index_of(Shelf::held_files)] -= on_disk(old_size);
}

void CacheRoom::hold(const fs::path& path) {
  const std::scoped_lock lock(mutex_);
  const Tally turn(options_.folder);
  if (!lease_) lease_.emplace(options_.folder);
  lease_->add(lease_name(path));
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
