// A copy is a row of frames. Each holds 16 KiB of the contents and then 8 bytes of checksum, but
// the last holds less, so a file that was cut short never ends in a valid last frame. A checksum
// also covers the frame's number and the copy's name, which catches frames that are sound but
// misplaced. The file's extension tells the version of this layout.
//
// Each origin has a folder, which holds its copies and a file `origin` with its location.

#include "storage/cache/held_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <random>
#include <thread>

#include <climits>
#include "core/file.h"
#include "core/hash.h"
#include "core/system/log.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kDataBytes = 16 << 10;
constexpr std::int64_t kChecksumBytes = 8;
constexpr std::int64_t kFrameBytes = kDataBytes + kChecksumBytes;
constexpr std::int64_t kFramesPerWrite = 64;
constexpr auto kLongestDraftPause = std::chrono::minutes(5);
constexpr const char* kOriginName = "origin";

using Frame = std::array<char, kFrameBytes>;

std::uint64_t checksum_of(std::string_view data, std::int64_t number, std::uint64_t salt) {
  return hash64(data) + salt + number;
}

// The data of a frame, which then lies in `frame`. Nothing if it is damaged or not there.
std::optional<std::string_view> read_frame(const InputFile& file, std::int64_t number,
                                           std::uint64_t salt, Frame& frame) {
  const std::int64_t size = std::min(kFrameBytes, file.size_bytes() - number * kFrameBytes);
  if (size < kChecksumBytes) return std::nullopt;
  file.read(number * kFrameBytes, std::as_writable_bytes(std::span(frame).first(size)));
  const std::string_view data(frame.data(), size - kChecksumBytes);
  std::uint64_t stored = 0;
  std::memcpy(&stored, &frame[data.size()], sizeof(stored));
  if (stored != checksum_of(data, number, salt)) return std::nullopt;
  return data;
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code there_are_none;
  return {fs::directory_iterator(folder, there_are_none), fs::directory_iterator()};
}

void append(const FileDescriptor& file, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file.number(), bytes.data(), bytes.size()));
    if (count < 0) fail_on_file(path, "write");
    bytes.remove_prefix(count);
  }
}

// What goes wrong with the cache is no fault of the origin's.
template <typename Action>
auto blaming_the_cache(const Action& action) {
  constexpr const char* kAdvice = "; give a place with room by --cache-dir or HEADRACE_CACHE_DIR";
  try {
    return action();
  } catch (const std::exception& error) {
    throw MachineError(fmt::format("cannot keep a copy in the cache: {}{}", error.what(), kAdvice));
  }
}

// The right to make the copies of one origin.
class MakersTurn {
 public:
  MakersTurn(const fs::path& folder, const HeldFile::Origin& origin)
      : file_(blaming_the_cache([&] {
          fs::create_directories(folder);
          const int file = open((folder / kOriginName).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
          if (file < 0) fail_on_file(folder / kOriginName, "create");
          return file;
        })) {
    while (!(is_exclusive_ = flock(file_.number(), LOCK_EX | LOCK_NB) == 0) &&
           errno == EWOULDBLOCK) {
      origin.cancellation.check();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    // A URL may hold secrets, and nobody could tell that it is gone.
    if (origin.location.starts_with('/'))
      blaming_the_cache([&] { append(file_, origin.location, folder / kOriginName); });
  }
  MakersTurn(const MakersTurn&) = delete;
  MakersTurn& operator=(const MakersTurn&) = delete;
  ~MakersTurn() { flock(file_.number(), LOCK_UN); }  // A forked child may share the descriptor.

  // False on a file system without locks.
  bool is_exclusive() const { return is_exclusive_; }

 private:
  FileDescriptor file_;
  bool is_exclusive_ = false;
};

// Drafts are named after their machine. On some file systems a lock excludes only its processes.
std::string draft_prefix(const fs::path& path) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  return fmt::format("{}.{:016x}.", path.string(), hash64(host.data()));
}

// A copy that is being written. It has a name, so that other processes count it. If room runs out
// it is dropped, and from then on only counts its bytes.
class DraftCopy {
 public:
  DraftCopy(CacheRoom& room, const fs::path& path, std::uint64_t salt, Cancellation cancellation)
      : room_(&room),
        salt_(salt),
        cancellation_(cancellation),
        path_(fmt::format("{}{:08x}.tmp", draft_prefix(path), std::random_device()())),
        file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
    if (file_.number() < 0) blaming_the_cache([&] { fail_on_file(path_, "create"); });
  }
  DraftCopy(const DraftCopy&) = delete;
  DraftCopy& operator=(const DraftCopy&) = delete;
  ~DraftCopy() {
    try {
      if (fs::exists(path_)) room_->remove(path_, CacheRoom::Spare::nobodys, cancellation_);
    } catch (const std::exception&) {
      unlink(path_.c_str());
    }
  }

  void add(std::string_view piece) {
    while (!piece.empty()) {
      const std::string_view part = piece.substr(0, kDataBytes - frames_.size() % kFrameBytes);
      piece.remove_prefix(part.size());
      frames_ += part;
      if (std::ssize(frames_) % kFrameBytes < kDataBytes) continue;
      end_frame();
      if (frame_count_ % kFramesPerWrite == 0) flush();
    }
  }

  // Throws CacheFull.
  void publish(const fs::path& path) {
    end_frame();
    flush();
    if (!has_room_) throw CacheFull(room_->describe_shortage(), size_bytes_);
    // Not synced, since the checksums show what a crash has lost.
    blaming_the_cache([&] { room_->publish(path_, path, cancellation_); });
  }

 private:
  void end_frame() {
    const std::string_view data =
        std::string_view(frames_).substr(frames_.size() / kFrameBytes * kFrameBytes);
    const std::uint64_t checksum = checksum_of(data, frame_count_++, salt_);
    frames_.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
  }

  void flush() {
    size_bytes_ += std::ssize(frames_);
    if (has_room_) blaming_the_cache([this] { write_frames(); });
    frames_.clear();
  }

  void write_frames() {
    has_room_ = room_->grow(path_, size_bytes_, cancellation_);
    if (has_room_) return append(file_, frames_, path_);
    std::ignore = ftruncate(file_.number(), 0);  // An open file keeps its blocks.
  }

  CacheRoom* room_;
  std::uint64_t salt_;
  Cancellation cancellation_;
  fs::path path_;
  FileDescriptor file_;
  std::string frames_;  // Not yet written. The last may lack data and its checksum.
  std::int64_t frame_count_ = 0;
  std::int64_t size_bytes_ = 0;
  bool has_room_ = true;
};

}  // namespace

HeldFile::HeldFile(DiskCache& cache, Origin origin)
    : cache_(&cache),
      origin_(std::move(origin)),
      path_(cache.path_of(Shelf::held_files, cache_name(origin_.location)) /
            (cache_name(origin_.version) + ".v2")),
      salt_(hash64(path_.parent_path().filename().string() + path_.filename().string())) {
  try {
    cache.room_.hold(path_, origin_.cancellation);
  } catch (const std::exception&) {
    origin_.cancellation.check();  // Otherwise go on, since a read-only cache may have the copy.
  }
  // Notes its use. Where a copy cannot be reused, its time must tell when it was made.
  if (origin_.may_reuse) utimensat(AT_FDCWD, path_.c_str(), nullptr, 0);
}

void HeldFile::fill() {
  const auto is_sound = [this] {
    std::error_code there_is_none;
    const bool is_current =
        origin_.may_reuse || fs::last_write_time(path_, there_is_none) > held_since_;
    return is_current && find_size();
  };
  if (!is_sound()) make(is_sound);
  const std::optional<std::int64_t> size = find_size();
  if (!size) throw MachineError(path_.string() + ": does not read back as it was written");
  size_bytes_ = *size;
  cache_->held_bytes_ += size_bytes_;
}

void HeldFile::make(const std::function<bool()>& is_sound) const {
  // Again, since that may have failed, or the whole cache may have been deleted since.
  blaming_the_cache([this] { cache_->room_.hold(path_, origin_.cancellation); });
  const MakersTurn turn(path_.parent_path(), origin_);
  if (is_sound()) return;
  blaming_the_cache([&] {
    std::call_once(cache_->sweeps_orphans_, [this] { sweep_orphans(); });
    clear_folder(turn.is_exclusive());
  });
  DraftCopy draft(cache_->room_, path_, salt_, origin_.cancellation);
  origin_.make([&](std::string_view piece) { draft.add(piece); });
  draft.publish(path_);
}

void HeldFile::clear_folder(bool is_exclusive) const {
  using enum CacheRoom::Spare;
  const auto is_abandoned = [&](const fs::path& draft) {
    std::error_code gone;
    return (is_exclusive && draft.native().starts_with(draft_prefix(path_))) ||
           fs::last_write_time(draft, gone) < fs::file_time_type::clock::now() - kLongestDraftPause;
  };
  for (const fs::path& file : files_in(path_.parent_path())) {
    const auto remove = [&](CacheRoom::Spare spare) {
      cache_->room_.remove(file, spare, origin_.cancellation);
    };
    if (file == path_) {
      remove(origin_.may_reuse ? nobodys : other_jobs);  // It is damaged, or may be out of date.
    } else if (!file.native().starts_with(path_.native())) {
      remove(all_jobs);  // Of another version.
    } else if (is_abandoned(file)) {
      remove(nobodys);
    }
  }
}

void HeldFile::sweep_orphans() const {
  std::vector<fs::path> orphans;
  for (const fs::path& folder : files_in(path_.parent_path().parent_path())) {
    origin_.cancellation.check();
    try {
      const std::string location = read_file(folder / kOriginName, PATH_MAX);
      const bool is_gone =
          !location.empty() && access(location.c_str(), F_OK) != 0 && errno == ENOENT;
      if (is_gone || files_in(folder).size() == 1) orphans.push_back(folder);
    } catch (const FileError&) {
      continue;
    }
  }
  cache_->room_.remove_folders(orphans, origin_.cancellation);
}

std::optional<std::int64_t> HeldFile::find_size() const {
  try {
    const InputFile file(path_, INT64_MAX);
    const std::int64_t last = file.size_bytes() / kFrameBytes;
    Frame frame;
    const std::optional<std::string_view> data = read_frame(file, last, salt_, frame);
    if (!data) return std::nullopt;
    return last * kDataBytes + std::ssize(*data);
  } catch (const FileError&) {
    return std::nullopt;
  }
}

bool HeldFile::try_reading(std::span<const FileRange> ranges) const {
  try {
    const InputFile file(path_, INT64_MAX);
    Frame frame;
    for (auto [offset, destination] : ranges) {
      while (!destination.empty()) {
        const auto data = read_frame(file, offset / kDataBytes, salt_, frame);
        if (!data || std::ssize(*data) <= offset % kDataBytes) return false;
        const std::size_t count = data->copy(reinterpret_cast<char*>(destination.data()),
                                             destination.size(), offset % kDataBytes);
        destination = destination.subspan(count);
        offset += static_cast<std::int64_t>(count);
      }
    }
    return true;
  } catch (const FileError&) {
    return false;
  }
}

void HeldFile::read(std::span<const FileRange> ranges) const {
  const auto is_read = [&] { return try_reading(ranges); };
  if (is_read()) return;
  const std::scoped_lock lock(repair_mutex_);
  if (is_read()) return;
  log_warning(origin_.name + ": its unpacked copy is damaged or gone, and is being made again");
  try {
    make(is_read);
  } catch (const FileError& error) {
    throw MachineError(error.what());  // It worked before, so no sample is to blame.
  }
  if (find_size() != size_bytes_ || !is_read())
    throw MachineError(origin_.name + ": unpacks to other bytes than when the job started");
}

}  // namespace headrace
