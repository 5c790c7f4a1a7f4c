#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/file.h"
#include "graph/checkpoint.h"

namespace headrace::cli {

// Records how many samples an `--out` folder held at each position of its job. A checkpoint cannot
// tell, since it may be another rank's. The file is text: a line that names the job, and then one
// of `EPOCH CONSUMED COUNT` for each step. All members throw FileError or MachineError.
class OutJournal {
 public:
  struct Entry {
    Position position{};
    std::int64_t count = 0;
  };

  // Refuses a folder that another run is writing.
  OutJournal(const std::filesystem::path& folder, const JobIdentity& job);

  // What earlier runs recorded, in order. Refuses the journal of another job.
  std::vector<Entry> read() const;
  // Replaces all entries. `entries` must be the first of those that `read` gave, or none.
  void keep(const std::vector<Entry>& entries);
  // Does nothing unless `entry` lies past the last.
  void add(const Entry& entry);

 private:
  void append(const std::string& line);

  std::filesystem::path path_;
  FileDescriptor descriptor_;
  std::string heading_;
  std::optional<Position> last_;
};

}  // namespace headrace::cli
