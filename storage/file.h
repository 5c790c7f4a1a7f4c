#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace headrace {

// Some bytes of a file, and where they are to go.
struct FileRange {
  std::int64_t offset = 0;
  std::span<std::byte> destination{};
};

// Gives memory for a whole file's bytes. It is called again if a download starts over.
using AllocateBytes = std::function<std::span<std::byte>(std::int64_t bytes)>;

// A read that holds no thread while it waits has two halves:
//
//   FinishRead finish = file.start_read(ranges, ready);   Returns at once.
//   ready();                                              From any thread, or from within the
//   start. finish();                                             Throws what went wrong, if
//   anything did.
//
// The bytes are there once `finish` has returned. It waits if it is called before `ready`, and it
// does whatever needs a disk. So `ready` must only hand `finish` to another thread, since its own
// serves many reads. The file and the destinations must stay until `ready` and `finish` are over.
using ReadReady = std::function<void()>;
using FinishRead = std::function<void()>;
// Either throws, or sees to it that `ready` is called once.
using StartRead = std::function<FinishRead(ReadReady ready)>;

// Makes one read of several. It never throws itself. Its finish completes them all, so that none
// still writes, and then throws the first error.
FinishRead start_together(const std::vector<StartRead>& reads, ReadReady ready);

// An open file: on a disk, on a server, or in the cache. Thread-safe.
class File {
 public:
  File() = default;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File() = default;

  virtual std::int64_t size_bytes() const = 0;
  // True if `start_read` saves a thread from waiting.
  virtual bool is_remote() const { return false; }

  // Fills every destination. Ranges may come in any order, and overlap. A server is asked once for
  // ranges that lie close together.
  virtual void read(std::span<const FileRange> ranges) const = 0;
  void read_at(std::int64_t offset, std::span<std::byte> destination) const;

  // A disk can only be waited for, so by default all of the read happens in its finish.
  virtual FinishRead start_read(std::vector<FileRange> ranges, const ReadReady& ready) const;
};

}  // namespace headrace
