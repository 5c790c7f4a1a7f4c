#pragma once

#include <deque>
#include <optional>
#include <string>

#include "formats/records/archive_input.h"
#include "formats/video/tracks.h"

// Looks at a file's own bytes beside FFmpeg, which does not tell exactly where its packets lie.
namespace headrace::video {

// Reads a source in blocks, and keeps the last few.
class FileBlocks {
 public:
  // `source` must outlive it.
  explicit FileBlocks(const ByteSource& source) : source_(source) {}

  std::int64_t size() const { return source_.size; }
  // Fewer at the end of the file.
  std::string bytes_at(std::int64_t offset, std::int64_t size);

  // Finds a packet's bytes. `position` is FFmpeg's for it, or negative, and `previous` is the place
  // of the one before it in its track.
  PacketPlace locate(std::string_view packet, std::int64_t position, const Framing& framing,
                     const PacketPlace& previous);

 private:
  std::optional<PacketPlace> search(std::string_view bytes, const Framing& framing,
                                    std::int64_t offset, std::int64_t skipped);

  const ByteSource& source_;
  std::deque<std::pair<std::int64_t, std::string>> blocks_;  // By offset, the latest last.
};

// Follows the counters in the cells of one track of MPEG-TS, to find where some are lost. They also
// jump where recordings were joined, but then just at a key frame.
class CellWatch {
 public:
  CellWatch(FileBlocks& file, Framing framing) : file_(file), framing_(framing) {}

  // Call it for each packet in turn. False if cells are lost in it, or since the one before.
  bool reaches(const VideoPacket& packet);
  bool reaches_end() { return follow(file_.size(), -1); }

 private:
  bool follow(std::int64_t end, std::int64_t join);

  FileBlocks& file_;
  Framing framing_;
  std::int64_t next_cell_ = -1;
  int counter_ = -1;
};

}  // namespace headrace::video
