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
#include "storage/remote/listing.h"

namespace headrace {

class BucketService;
struct Remotes;

// A file or an object on a server, as it was when it was probed.
struct StoredObject {
  std::string location{};
  std::int64_t size_bytes = 0;
  std::string version{};  // Changes with the contents. Empty if the server gives none.
};

// Local files and all kinds of server behind one interface. Thread-safe; calls wait unless they are
// named `start`. What is wrong with one file is a FileError, and an UnreadableFile if it is missing
// here. What another try or another machine may mend is a MachineError. A plain Error must stop the
// job.
class Storage {
 public:
  static constexpr std::int64_t kHeadBytes = 512;

  // Whether fetched bytes are worth a place in the disk cache.
  enum class Reuse : std::uint8_t { likely, never };

  // `cancelled` may be null. Without a `cache` it uses one with the default options, and
  // without `remotes` it has its own.
  explicit Storage(FileAccess access = {}, const std::atomic<bool>* cancelled = nullptr,
                   std::shared_ptr<DiskCache> cache = nullptr,
                   std::shared_ptr<Remotes> remotes = nullptr);

  DiskCache& cache() const { return *cache_; }

  // On a node, a relative path starts at its first data root.
  std::string locate(const std::string& location) const;

  // Names a file for the cache. It is the same from every working folder and under every
  // signature, and another for each S3 service. It holds no secret.
  std::string identity_of(const std::string& location) const;
  // With the job's commit in place of a revision on the Hub. Any other location stays as it is.
  std::string pinned(const std::string& location) const;

  // `head` gets the first kHeadBytes.
  StoredObject probe(const std::string& location, std::string& head) const;
  // The same without the head. On the Hub, this takes no request for each file.
  StoredObject probe(const std::string& location) const;
  // It reads nothing of a local file, and one byte of an object. -1 if the server does not tell.
  std::int64_t size_of(const std::string& location) const;
  // Sorted by name. Links are followed. In S3, keys with `//` make a folder whose name is empty.
  // `cuts` make the listing of a large bucket faster; see `list_bucket`.
  std::vector<FolderEntry> list(const std::string& folder,
                                const std::vector<std::string>& cuts = {}) const;

  // For reading parts of a probed file. This asks no server, and holds a descriptor only for a
  // local file. The storage must outlive it. Opening and reading throw Error if the file has
  // changed, and MachineError if it is gone: no one sample is to blame for either.
  std::unique_ptr<const File> open(const StoredObject& object, Reuse reuse = Reuse::likely) const;

  // For a file of unknown size, which takes a server one request. See storage/file.h for the
  // halves.
  FinishRead start_read_whole(const std::string& location, std::int64_t limit_bytes,
                              AllocateBytes allocate, const ReadReady& ready) const;
  std::string read_whole(const std::string& location, std::int64_t limit_bytes) const;
  // For a part of a file that was not probed, and whose bytes carry their own proof. Its finish
  // throws FileError if they are not there.
  FinishRead start_read_part(const std::string& location, FileRange range,
                             const ReadReady& ready) const;

  // The file appears whole or not at all. Only a job without a node's limits may write.
  void write(const std::string& location, std::string_view contents) const;

 private:
  HttpRequest request_for(const std::string& location) const;
  BucketService& buckets_of(const std::string& location) const;
  // Null if fetched bytes are not kept.
  DiskCache* cache_for_fetches() const;

  FileAccess access_;
  const std::atomic<bool>* cancelled_;
  std::shared_ptr<Remotes> remotes_;
  mutable HttpClient http_;
  std::shared_ptr<DiskCache> cache_;
};

}  // namespace headrace
