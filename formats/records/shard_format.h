#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/records/archive_input.h"
#include "formats/records/shard_index.h"

namespace headrace {

// A kind of file that holds many samples.
struct ShardKind {
  const char* name;
  std::vector<std::string> file_filters;  // For a folder of them.
  bool (*starts_plainly)(std::string_view head);
  // Throws FileError, with the offset, unless the file is whole.
  std::vector<ShardIndex::Member> (*find_members)(const ByteSource& source);
};

// Members are the regular files and the links. A hard link lies where its target does, and a link
// whose contents are not at hand lies at offset 0.
const ShardKind& tar_kind();

// Members are the records' data, each with its checksum after it.
const ShardKind& tfrecord_kind();
// The data of such a member. Throws SampleError if the checksum is wrong.
std::string_view checked_tfrecord(std::string_view member);

}  // namespace headrace
