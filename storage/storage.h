#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "storage/cache/disk_cache.h"
#include "storage/file.h"
#include "storage/file_access.h"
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

// Local files, HTTP and S3 behind one interface. Thread-safe; calls wait unless they are named
// `start`. What is wrong with one file is a FileError, and an UnreadableFile if it is missing here.
// What another try or another machine may mend is a MachineError. A plain Error must stop the job.
class Storage {
 public:
  static constexpr std::int64_t kHeadBytes = 512;

  // Whether fetched bytes are worth a place in the disk cache.
  enum class Reuse : std::uint8_t { likely, never };

  // `cancelled` may be null. Without a `cache` it uses one with the default options.
  explicit Storage(FileAccess access = {}, const std::atomic<bool>* cancelled = nullptr,
                   std::shared_ptr<DiskCache> cache = nullptr);

  DiskCache& cache() const { return *cache_; }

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

  // For reading parts of a probed file. This asks no server, and holds a descriptor only for a
  // local file. The storage must outlive it. Opening and reading throw Error if the file has
  // changed, and MachineError if it is gone: no one sample is to blame for either.
  std::unique_ptr<const File> open(const StoredObject& object, Reuse reuse = Reuse::likely) const;

  // For a file of unknown size, which takes a server one request. See storage/file.h for the
  // halves.
  FinishRead start_read_whole(const std::string& location, std::int64_t limit_bytes,
                              AllocateBytes allocate, const ReadReady& ready) const;
  std::string read_whole(const std::string& location, std::int64_t limit_bytes) const;

 private:
  HttpRequest request_for(const std::string& location) const;
  // Null if fetched bytes are not kept.
  DiskCache* cache_for_fetches() const;

  FileAccess access_;
  const std::atomic<bool>* cancelled_;
  S3Service s3_;
  mutable HttpClient http_;
  std::shared_ptr<DiskCache> cache_;
};

}  // namespace headrace
