#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/system/cancellation.h"
#include "formats/records/shard_index.h"
#include "operators/readers/listing/left_out.h"

namespace headrace {

// Members of a tar file whose paths agree up to the first dot of the file's name.
struct TarSample {
  struct Range {
    std::int64_t offset = 0;
    std::int64_t size = -1;  // Negative if the sample has no such member.
  };

  std::string key{};
  std::map<std::string, Range> fields{};  // By what follows that dot, in lower case.
};

// Groups members as WebDataset does, and also those of a sample that lie apart. Throws FileError if
// a sample has a field twice.
std::vector<TarSample> group_members(const std::vector<ShardIndex::Member>& members,
                                     const std::string& shard, LeftOut& left_out,
                                     const Cancellation& cancellation);

}  // namespace headrace
