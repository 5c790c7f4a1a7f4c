// A copy is a row of frames. Each holds 16 KiB of the shard and then 8 bytes of checksum, but the
// last holds less, so a file that was cut short never ends in a valid last frame. A checksum also
// covers the frame's number and the copy's name, which catches frames that are sound but misplaced.
// The file's extension tells the version of this layout.

#include "operators/readers/shards/unpacked_shard.h"

#include <fmt/format.h>

#include <array>
#include <cstring>

#include "core/file.h"
#include "core/hash.h"
#include "core/system/log.h"
#include "formats/records/compression.h"
#include "storage/disk_cache.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kDataBytes = 16 << 10;
constexpr std::int64_t kChecksumBytes = 8;
constexpr std::int64_t kFrameBytes = kDataBytes + kChecksumBytes;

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

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) return;
  throw MachineError(
      fmt::format("{}: cannot create this folder for an unpacked shard: {}; set "
                  "HEADRACE_CACHE_DIR to a place with room",
                  folder.string(), error.message()));
}

// Drafts of `kept` stay too, since another process may be writing one.
void remove_all_but(const fs::path& kept) {
  std::error_code only_wastes_room;
  for (const fs::path& other : fs::directory_iterator(kept.parent_path(), only_wastes_room)) {
    if (!other.native().starts_with(kept.native())) fs::remove(other, only_wastes_room);
  }
}

}  // namespace

UnpackedShard::UnpackedShard(ByteSource packed, std::string head, const fs::path& folder,
                             const std::string& version)
    : packed_(std::move(packed)),
      head_(std::move(head)),
      path_(folder / (cache_name(fmt::format("{} {} {}", packed_.size, version, head_)) + ".v2")),
      salt_(hash64(folder.filename().string() + path_.filename().string())) {
  std::optional<std::int64_t> size = version.empty() ? std::nullopt : find_size();
  if (!size) {
    unpack();
    size = find_size();
  }
  if (!size) throw MachineError(path_.string() + ": does not read back as it was written");
  size_bytes_ = *size;
}

void UnpackedShard::unpack() const {
  make_folder(path_.parent_path());
  DraftFile draft(path_);
  std::string frame;
  std::int64_t number = 0;
  const auto write_frame = [&] {
    const std::uint64_t checksum = checksum_of(frame, number++, salt_);
    draft.append(frame.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum)));
    frame.clear();
  };
  decompress(packed_, head_, [&](std::string_view piece) {
    while (!piece.empty()) {
      const std::string_view part = piece.substr(0, kDataBytes - frame.size());
      piece.remove_prefix(part.size());
      frame += part;
      if (std::ssize(frame) == kDataBytes) write_frame();
    }
  });
  write_frame();
  draft.publish();
  remove_all_but(path_);
}

std::optional<std::int64_t> UnpackedShard::find_size() const {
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

bool UnpackedShard::try_reading(std::int64_t offset, std::span<std::byte> destination) const {
  try {
    const InputFile file(path_, INT64_MAX);
    Frame frame;
    while (!destination.empty()) {
      const auto data = read_frame(file, offset / kDataBytes, salt_, frame);
      if (!data || std::ssize(*data) <= offset % kDataBytes) return false;
      const std::size_t count = data->copy(reinterpret_cast<char*>(destination.data()),
                                           destination.size(), offset % kDataBytes);
      destination = destination.subspan(count);
      offset += static_cast<std::int64_t>(count);
    }
    return true;
  } catch (const FileError&) {
    return false;
  }
}

void UnpackedShard::read(std::int64_t offset, std::span<std::byte> destination) const {
  if (destination.empty() || try_reading(offset, destination)) return;
  const std::scoped_lock lock(repair_mutex_);
  if (try_reading(offset, destination)) return;  // Another thread has repaired it meanwhile.
  log_warning(packed_.name + ": its unpacked copy is damaged or gone, and is being made again");
  try {
    unpack();
  } catch (const FileError& error) {
    throw MachineError(error.what());  // It worked before, so no sample is to blame.
  }
  if (find_size() != size_bytes_ || !try_reading(offset, destination))
    throw MachineError(packed_.name + ": unpacks to other bytes than when the job started");
}

}  // namespace headrace
