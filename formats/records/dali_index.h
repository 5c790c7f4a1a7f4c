#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "formats/records/archive_input.h"
#include "formats/records/shard_index.h"

namespace headrace {

// The members that DALI's index of a shard lists, as a scan would give them. Nothing if `text` is
// no such index, or does not fit the shard.
std::optional<std::vector<ShardIndex::Member>> tar_members_from_index(std::string_view text,
                                                                      const ByteSource& shard);
std::optional<std::vector<ShardIndex::Member>> tfrecord_members_from_index(std::string_view text,
                                                                           const ByteSource& shard);

// Whether these 512 bytes are the header of a member of that sample, with that size.
bool is_tar_header_of(std::string_view header, std::string_view key, std::int64_t size);

}  // namespace headrace
