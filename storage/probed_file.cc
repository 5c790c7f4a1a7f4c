#include "storage/probed_file.h"

#include <algorithm>

#include "core/file.h"
#include "storage/remote/download.h"

namespace headrace {
namespace {

// Fetching this much for nothing costs less than a further request does.
constexpr std::int64_t kLargestGapBytes = 256 << 10;

void expect_unchanged(bool is_unchanged, const std::string& location) {
  if (!is_unchanged)
    throw Error(location + ": has changed since the job started, or since `headrace index` ran");
}

// The file was sound when it was probed, so whatever is wrong now is not one sample's fault.
template <typename Action>
auto sparing_the_sample(const Action& action) {
  try {
    return action();
  } catch (const UnreadableFile& error) {
    throw MachineError(error.what());  // A mount may be lost.
  } catch (const FileError& error) {
    throw Error(error.what());
  }
}

class LocalFile final : public File {
 public:
  LocalFile(const StoredObject& object, const FileAccess& access)
      : file_(access.open(object.location, INT64_MAX)) {
    expect_unchanged(file_.version() == object.version, object.location);
  }

  std::int64_t size_bytes() const override { return file_.size_bytes(); }

  void read(std::span<const FileRange> ranges) const override {
    sparing_the_sample([&] {
      for (const auto& [offset, destination] : ranges) file_.read(offset, destination);
    });
  }

 private:
  InputFile file_;
};

// The ranges that one request serves. Their offsets count from `begin`.
struct Stretch {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::vector<FileRange> ranges{};
};

std::vector<Stretch> join_neighbours(std::vector<FileRange> ranges) {
  std::ranges::sort(ranges, {}, &FileRange::offset);
  std::vector<Stretch> stretches;
  for (const auto& [offset, destination] : ranges) {
    if (destination.empty()) continue;
    if (stretches.empty() || offset - stretches.back().end > kLargestGapBytes)
      stretches.push_back({.begin = offset});
    Stretch& stretch = stretches.back();
    stretch.end = std::max(stretch.end, offset + std::ssize(destination));
    stretch.ranges.push_back({offset - stretch.begin, destination});
  }
  return stretches;
}

class RemoteFile final : public File {
 public:
  RemoteFile(StoredObject object, HttpRequest request, HttpClient& http, DiskCache* cache)
      : object_(std::move(object)), request_(std::move(request)), http_(&http), cache_(cache) {}

  std::int64_t size_bytes() const override { return object_.size_bytes; }
  bool is_remote() const override { return true; }

  void read(std::span<const FileRange> ranges) const override {
    start_read({ranges.begin(), ranges.end()}, [] {})();
  }

  FinishRead start_read(std::vector<FileRange> ranges, const ReadReady& ready) const override {
    std::vector<StartRead> requests;
    for (Stretch& stretch : join_neighbours(std::move(ranges)))
      requests.emplace_back(std::bind_front(&RemoteFile::start_request, this, std::move(stretch)));
    return [finish = start_together(requests, ready)] { sparing_the_sample(finish); };
  }

 private:
  FinishRead start_request(const Stretch& stretch, const ReadReady& ready) const {
    HttpRequest request = request_;
    request.offset = stretch.begin;
    request.length = stretch.end - stretch.begin;
    request.place = [this, stretch](std::int64_t bytes) {
      expect_unchanged(bytes == stretch.end - stretch.begin, object_.location);
      return stretch.ranges;
    };
    return [this,
            finish = start_download(std::move(request), object_.version, *http_, cache_, ready)] {
      expect_unchanged(finish() == object_.version, object_.location);
    };
  }

  StoredObject object_;
  HttpRequest request_;
  HttpClient* http_;
  DiskCache* cache_;
};

}  // namespace

std::unique_ptr<const File> open_local_file(const StoredObject& object, const FileAccess& access) {
  return sparing_the_sample([&] { return std::make_unique<LocalFile>(object, access); });
}

std::unique_ptr<const File> open_remote_file(const StoredObject& object, HttpRequest request,
                                             HttpClient& http, DiskCache* cache) {
  return std::make_unique<RemoteFile>(object, std::move(request), http, cache);
}

}  // namespace headrace
