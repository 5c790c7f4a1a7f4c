#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/records/archive_input.h"
#include "formats/records/shard_index.h"

namespace headrace {

// A kind of file that holds many samples.
struct ShardKind {
  using Found = std::function<void(const ShardIndex::Member&)>;

  const char* name;
  std::vector<std::string> file_filters;  // The patterns that pick such files out of a folder.
  // Whether a file that starts with `head` is to be read as it is, even if it looks compressed.
  bool (*starts_plainly)(std::string_view head);
  // Calls `found`, unless it is empty, as it comes to each member. Throws FileError, with the
  // offset, if the file is damaged or cut short.
  std::vector<ShardIndex::Member> (*find_members)(const ByteSource& source, const Found& found);
  // See dali_index.h.
  std::optional<std::vector<ShardIndex::Member>> (*members_from_index)(std::string_view text,
                                                                       const ByteSource& source);
};

// A tar's members are its regular files and its links. A hard link gets the offset and the size of
// its target. A symbolic link, or a hard link whose target is missing, gets the offset 0.
const ShardKind& tar_kind();

// A TFRecord file's members are its records. Each is the record's data and then its checksum.
const ShardKind& tfrecord_kind();
// Returns the data of a TFRecord member. Throws SampleError if the checksum is wrong.
std::string_view checked_tfrecord(std::string_view member);

}  // namespace headrace
