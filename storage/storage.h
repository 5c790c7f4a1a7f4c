#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/file_access.h"
#include "storage/disk_cache.h"
#include "storage/location.h"
#include "storage/remote/http.h"
#include "storage/remote/s3.h"

namespace headrace {

// A file or an object on a server, as it was when it was probed.
struct StoredObject {
  std::string location{};
  std::int64_t size_bytes = 0;
  std::string version{};  // Changes with the contents. Empty if the server gives none.
};

// Local files, HTTP and S3 behind one interface. Thread-safe; calls wait. What is wrong with one
// file is a FileError, and an UnreadableFile if it is missing here. What another try or another
// machine may mend is a MachineError. A plain Error must stop the job.
class Storage {
 public:
  static constexpr std::int64_t kHeadBytes = 512;

  // `cancelled` may be null.
  explicit Storage(FileAccess access = {}, const std::atomic<bool>* cancelled = nullptr);

  // On a node, a relative path starts at its first data root.
  std::string locate(const std::string& location) const;

  // Where requests for a URL go.
  std::string url_of(const std::string& location) const { return request_for(location).url; }

  // `head` gets the first kHeadBytes.
  StoredObject probe(const std::string& location, std::string& head) const;
  // It reads nothing of a local file, and one byte of an object. -1 if the server does not tell.
  std::int64_t size_of(const std::string& location) const;
  // Sorted by name. Links are followed. In S3, keys with `//` make a folder whose name is empty.
  std::vector<FolderEntry> list(const std::string& folder) const;

  using Allocate = AllocateBytes;
  void read_whole(const std::string& location, std::int64_t limit_bytes,
                  const Allocate& allocate) const;
  std::string read_whole(const std::string& location, std::int64_t limit_bytes) const;

  // Fills all of `destination`. Throws Error if the object has changed.
  void read(const StoredObject& object, std::int64_t offset,
            std::span<std::byte> destination) const;
  // The same for bytes that are not worth caching.
  void read_once(const StoredObject& object, std::int64_t offset,
                 std::span<std::byte> destination) const;

 private:
  HttpRequest request_for(const std::string& location) const;
  HttpResponse get_through_cache(HttpRequest request, const std::string& known_version) const;
  // Returns the object's version.
  std::string fetch_into(HttpRequest request, const Allocate& allocate, bool may_cache,
                         const std::string& known_version) const;
  void read_range(const StoredObject& object, std::int64_t offset, std::span<std::byte> destination,
                  bool may_cache) const;

  FileAccess access_;
  const std::atomic<bool>* cancelled_;
  S3Service s3_;
  mutable HttpClient http_;
  std::unique_ptr<DiskCache> cache_;  // May be null.
};

}  // namespace headrace
